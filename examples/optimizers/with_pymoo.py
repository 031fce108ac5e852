"""The trade between mass and sag under a limit on stress, by pymoo's NSGA-II."""

import bracket
import pandas as pd
from pymoo.algorithms.moo.nsga2 import NSGA2
from pymoo.optimize import minimize

import diagcfm
from diagcfm.maps.pymoo import MapProblem


def pareto_front(model: diagcfm.Model) -> pd.DataFrame:
    f = model.forward_map({"load": 600})
    problem = MapProblem(f, minimize=["mass", "sag"], at_most={"stress": 80})
    # The flow draws the first population, for labels that the table shows to be within reach.
    targets = model.known_rows.query("500 < load < 700 and stress < 80").head(60).assign(load=600)
    start = model.sample(targets, seed=0)[f.inputs].to_numpy()
    found = minimize(problem, NSGA2(pop_size=60, sampling=start), ("n_gen", 40), seed=0)
    return f.designs(found.X)


if __name__ == "__main__":
    designs = pareto_front(bracket.fit())
    print(designs.join(bracket.simulate(designs)).sort_values("mass"))
