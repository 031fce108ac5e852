"""Simulator runs needed to meet a tolerance of 0.5% of the range, from a table of only 500 rows."""

import contextlib

import numpy as np
from judging import ranges, truly_met, within
from scipy.optimize import least_squares

from diagcfm.problems import dtlz2

SPECS = 200
TOLERANCE = 0.005


def measure(fit):
    problem = dtlz2(12)
    table, targets = problem.table(500), problem.table(SPECS, seed=1)[problem.labels]
    model = fit("dtlz2-500", table, problem.labels)
    result = model.design(within(model, targets, TOLERANCE), n=1, seed=0, simulator=problem)
    met = truly_met(result, problem(result.designs)).sum() / SPECS
    yield _row("`design(simulator=...)`", result.verdicts["runs"].to_numpy(), met)

    span = ranges(model).to_numpy()
    runs = np.array([_scipy_runs(problem, table, target, span) for target in targets.to_numpy()])
    yield _row("`least_squares` from the nearest row", runs, np.mean(runs <= 20))


def _row(method, runs, met):
    return {
        "Method": method,
        "Met within 20 runs": f"{met:.1%}",
        "Mean runs": f"{runs.mean():.1f}",
        "Most": runs.max(),
    }


def _scipy_runs(problem, table, target, span):
    """The runs until the first one within the tolerance. The nearest row's own labels are free."""
    start = table[problem.designs].to_numpy()[
        (np.abs(table[problem.labels] - target) / span).max(axis=1).argmin()
    ]
    runs = -1

    def residual(design):
        nonlocal runs
        runs += 1
        miss = (problem.function(design[None])[0] - target) / span
        if np.abs(miss).max() <= TOLERANCE:
            raise StopIteration
        return miss

    with contextlib.suppress(StopIteration):
        least_squares(residual, start, bounds=(0, 1))
    return runs
