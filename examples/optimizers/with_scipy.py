"""The bracket with the least product of mass and sag, by scipy.optimize. It needs no adapter."""

import bracket
import numpy as np
import pandas as pd
from scipy.optimize import differential_evolution, minimize

import diagcfm


def with_gradients(model: diagcfm.Model) -> pd.DataFrame:
    f = model.forward_map({"load": 600})

    def cost(x: np.ndarray) -> tuple[float, np.ndarray]:
        (mass, sag, _), (mass_slopes, sag_slopes, _) = f.value_and_jacobian(x)
        return np.log(mass * sag), mass_slopes / mass + sag_slopes / sag

    found = minimize(cost, f.bounds.mean(axis=1), jac=True, bounds=f.bounds, method="L-BFGS-B")
    if not found.success:
        raise RuntimeError(found.message)
    return f.designs(found.x)


def with_a_population(model: diagcfm.Model) -> pd.DataFrame:
    f = model.forward_map({"load": 600})

    def cost(columns: np.ndarray) -> np.ndarray:
        mass, sag, _ = f(columns.T).T  # SciPy passes one point a column.
        return mass * sag

    # The flow draws the first population from designs like the table's stiffest.
    targets = model.known_rows.nsmallest(40, "sag").assign(load=600)
    start = model.sample(targets, seed=0)[f.inputs].to_numpy()
    found = differential_evolution(cost, f.bounds, init=start, vectorized=True, updating="deferred", seed=0)
    return f.designs(found.x)


if __name__ == "__main__":
    model = bracket.fit()
    designs = pd.concat([with_gradients(model), with_a_population(model)], ignore_index=True)
    print(designs.join(bracket.simulate(designs)))
