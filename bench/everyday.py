"""Times each call that users make, on problems that shaped no setting: `python bench/everyday.py`."""

import time

import numpy as np
from quality.judging import markdown

import diagcfm
from diagcfm.problems import Problem

ROWS = (50, 5000, 50_000)


def wing(x):
    """A light aircraft wing's weight (Forrester et al., 2008), and its span."""
    low, high = np.array(
        [[150, 220, 6, -10, 16, 0.5, 0.08, 2.5, 1700], [200, 300, 10, 10, 45, 1, 0.18, 6, 2500]]
    )
    area, fuel, aspect, sweep, pressure, taper, thickness, load, gross = (low + x * (high - low)).T
    cosine = np.cos(np.radians(sweep))
    weight = 0.036 * area**0.758 * fuel**0.0035 * (aspect / cosine**2) ** 0.6 * pressure**0.006 * taper**0.04
    return np.stack(
        [weight * (100 * thickness / cosine) ** -0.3 * (load * gross) ** 0.49, np.sqrt(aspect * area)], 1
    )


def chain(x):
    """The ten lowest frequencies of twenty masses on twenty springs."""
    masses, springs = 0.5 + x[:, :20], 0.5 + x[:, 20:]
    stretch = (np.eye(20) - np.eye(20, k=-1)) / np.sqrt(masses)[:, None] * np.sqrt(springs)[:, :, None]
    return np.linalg.svd(stretch, compute_uv=False)[:, :-11:-1]


def timed(call, repeats=3):
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - started)
    seconds = np.median(times)
    return result, f"{seconds:.1f} s" if seconds >= 1 else f"{1000 * seconds:.0f} ms"


def measure(problem, rows):
    table, fresh = problem.table(rows), problem.table(1000, seed=1)
    labels, (first, *_, last) = fresh[problem.labels], problem.labels
    model, fitting = timed(lambda: diagcfm.fit(table, problem.labels, device="cpu", progress=False), 1)
    limit = {first: f"<={labels[first].median()}"}

    def design(spec):
        return lambda: model.design(spec, seed=0, device="cpu")

    calls = {
        "`design`: a value for every label": design(labels.iloc[0]),
        "`design`: a limit and a pinned variable": design(limit | {"x2": 0.5}),
        "`design`: a limit and an objective": design(limit | {last: "max"}),
        "`design`: an impossible spec, with its reason": design(2 * labels.max()),
        "`design`: a table of 1,000 specs": design(labels),
        "`predict`, 1,000 rows": lambda: model.predict(fresh, device="cpu"),
        "`sample`, 1,000 rows": lambda: model.sample(labels, seed=0),
        "`evaluate`, 1,000 rows": lambda: model.evaluate(fresh, device="cpu"),
    }
    error = ((model.predict(fresh)[problem.labels] - labels).pow(2).mean().pow(0.5) / labels.std()).mean()
    times = {name: timed(call, 1 if "specs" in name else 3)[1] for name, call in calls.items()}
    return {"`fit`": fitting, **times, "Error of `predict`, over the labels' deviation": f"{error:.2g}"}


columns = {
    f"{name}, {rows:,} rows": measure(problem, rows)
    for name, problem in {"Wing": Problem(9, wing), "Chain": Problem(40, chain)}.items()
    for rows in ROWS
}
calls = next(iter(columns.values()))
print(markdown([{"": call} | {name: column[call] for name, column in columns.items()} for call in calls]))
