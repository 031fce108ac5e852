"""The next bracket to simulate, in search of the least mass that is stiff enough, by BoTorch."""

import bracket
import pandas as pd
import torch
from botorch.acquisition.analytic import LogConstrainedExpectedImprovement
from botorch.optim import optimize_acqf

import diagcfm
from diagcfm.maps.botorch import MapModel

MOST_SAG = 0.5
LIGHTEST_SO_FAR = 550.0


def next_to_simulate(model: diagcfm.Model) -> pd.DataFrame:
    f = model.forward_map({"load": 600})
    surrogate = MapModel(f, outputs=["mass", "sag"])
    improvement = LogConstrainedExpectedImprovement(
        surrogate, LIGHTEST_SO_FAR, objective_index=0, constraints={1: (None, MOST_SAG)}, maximize=False
    )
    torch.manual_seed(0)
    x, _ = optimize_acqf(improvement, surrogate.bounds, q=1, num_restarts=4, raw_samples=512)
    return f.designs(x)


if __name__ == "__main__":
    design = next_to_simulate(bracket.fit())
    print(design.join(bracket.simulate(design)))
