"""How many designs returned at confidence 0.9 truly meet their spec, where that is hardest."""

import numpy as np
import pandas as pd
from judging import ranges, truly_met, within

SPECS = 60
# (rows, noise as a share of each label's deviation)
SETTINGS = [(300, 0.0), (300, 0.1), (10_000, 0.1), (100_000, 0.0)]


def measure(fit, name, problem, rows, noise, seed=0):
    """For each kind of spec: the share of designs that meet it, and of specs answered."""
    rng, labels = np.random.default_rng(seed), problem.labels
    fresh = problem.table(20_000, seed + 1)[labels]
    # Labels that span decades get noise in proportion to their size.
    wide = (fresh.min() > 0) & (fresh.quantile(0.95) > 100 * fresh.quantile(0.05))
    deviation = fresh.std().mask(wide, np.log(fresh.abs()).std())

    def observe(designs):
        exact = problem(designs)
        error = noise * deviation.to_numpy() * rng.standard_normal(exact.shape)
        return pd.DataFrame(np.where(wide, exact * np.exp(error), exact + error), exact.index, labels)

    table = problem.table(rows, seed)
    table[labels] = observe(table)
    model = fit(f"{name}-{rows}-{noise}-{seed}", table, labels)
    first, last = labels[0], labels[-1]

    def limits(label, sign, shares):
        return [f"{sign}{value!r}" for value in fresh[label].quantile(shares)]

    targets, half = fresh[:SPECS], SPECS // 2
    middle, tail = rng.uniform(0.2, 0.9, half), rng.uniform(0, 0.03, half)
    # Tolerances from below the model's error to well above it, so that many are only just met.
    error = (model.summary.table().set_index("label")["rmse"] / ranges(model)).max()
    tight = [within(model, targets[at : at + 10], error * 2 ** (at / 15 - 1)) for at in range(0, SPECS, 10)]
    optimum = [{first: "min", last: limit} for limit in limits(last, ">=", middle)]
    optimum += [{last: "max", first: limit} for limit in limits(first, "<=", middle)]
    edge = [{first: limit} for limit in limits(first, "<=", tail)]
    edge += [{last: limit} for limit in limits(last, ">=", 1 - tail)]
    kinds = {
        "Bare values": (table[labels][:SPECS], 10_000),
        "Tight tolerances": (pd.concat(tight), 10_000),
        "Edge of the data": (edge, 10_000),
        "min or max, with a limit": (optimum, 4000),
        "A million candidates": (
            [*optimum[::20], *edge[::20], *pd.concat(tight)[30::8].to_dict("records")],
            10**6,
        ),
    }
    figures = {"Problem": name, "Rows": f"{rows:,}", "Noise": f"{noise:.0%}"}
    for kind, (specs, candidates) in kinds.items():
        result = model.design(specs, candidates=candidates, seed=seed)
        met = truly_met(result, observe(result.designs))
        share = f"{met.mean():.1%}" if len(met) else "none"
        figures[kind] = f"{share} ({result.verdicts['accepted'].mean():.0%})"
    return figures
