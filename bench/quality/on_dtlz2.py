"""Accuracy, diversity, uncertainty scores and abstention on DTLZ2, judged by the exact function."""

import numpy as np
import pandas as pd
from judging import ranges, scaled_errors, truly_met, within
from scipy.spatial import KDTree

from diagcfm.paper.uncertainty import DISTANCES, auc, best_of, outside_targets, rejection
from diagcfm.problems import dtlz2

ROWS = 100_000
SCORES = [
    "zero_deviation",
    "self_consistency",
    "ensemble_variance",
    "flow_matching_loss",
    "predicted_error",
    "target_doubt",
]


def measure(fit, size):
    """The figures of one size, by name."""
    problem = dtlz2(size)
    table, fresh = problem.table(ROWS, seed=0), problem.table(5000, seed=1)
    model = fit(f"dtlz2-{size}", table, problem.labels, flows=5)
    targets = fresh[problem.labels]

    def round_trip(designs, wanted):
        return scaled_errors(model, problem(designs), wanted)

    # One spec a call, so that each gets the default number of candidates.
    results = [model.design(spec, seed=seed) for seed, spec in enumerate(targets[:100].to_dict("records"))]
    offered = [result.designs if result.accepted else result.nearest for result in results]
    top = pd.concat(each[:1] for each in offered)
    by_table = KDTree(table[problem.labels] / ranges(model)).query(targets / ranges(model))[1]
    errors = {
        "Forward error": scaled_errors(model, model.predict(fresh), fresh),
        "Round trip of the top design": round_trip(top, targets[:100]),
        "Round trip of `sample`": round_trip(model.sample(targets, 0), targets),
        "Round trip of the flow, Euler-30": round_trip(model.sample(targets, 0, steps=30), targets),
        "Round trip of the table's nearest row": round_trip(table.iloc[by_table], targets),
    }
    figures = {name: f"{values.mean():.1e}" for name, values in errors.items()}
    diversity = np.mean([each[problem.designs].var().mean() for each in offered])
    figures["Diversity of the ten designs"] = f"{diversity:.4f}"

    reachable = model.design(within(model, targets[:500], 0.01), seed=0)
    impossible = _impossible(model, size)
    refused = [
        ~model.design(specs, seed=0).verdicts["accepted"]
        for specs in (within(model, impossible, 0.01), impossible)
    ]
    met = truly_met(reachable, problem(reachable.designs))
    figures |= {
        "Reachable specs answered": f"{reachable.verdicts['accepted'].mean():.1%}",
        "Their designs that truly meet them": f"{met.mean():.1%}",
        "Impossible specs refused: with a tolerance, bare": ", ".join(
            f"{each.mean():.1%}" for each in refused
        ),
    }

    tens = targets.iloc[np.arange(1000).repeat(10)].reset_index(drop=True)
    scored = model.score(tens, seed=0)
    errors = round_trip(scored, tens)
    outside = model.score(_hard_targets(model, table[problem.labels]), seed=0)
    inside = model.score(targets[: len(outside)], seed=1)
    for name in SCORES:
        gains = [
            gain(errors, scored[name].to_numpy()) / gain(errors, errors) for gain in (best_of, rejection)
        ]
        area = auc(inside[name].to_numpy(), outside[name].to_numpy())
        figures[f"`{name}`: best of ten, rejecting 20%, AUC"] = f"{gains[0]:.0%}, {gains[1]:.0%}, {area:.3f}"
    return figures


def _hard_targets(model, labels):
    low, span = labels.min(), ranges(model)
    points = outside_targets(
        ((labels - low) / span).to_numpy(), DISTANCES["hard"], 2500, np.random.default_rng(0)
    )
    return pd.DataFrame(points, columns=labels.columns) * span + low


def _impossible(model, size):
    """Targets that every design misses by 3% to 6% of a range: by 2% or more beyond a tolerance of 1%."""
    span = ranges(model)
    points = np.random.default_rng(0).uniform(-0.1, 1.3, (100_000, 3)) * span.to_numpy()

    def possible(share):
        low, high = (points - share * span.to_numpy()).clip(0), points + share * span.to_numpy()
        shell = (np.linalg.norm(high, axis=1) >= 1) & (np.linalg.norm(low, axis=1) <= 1 + (size - 2) / 4)
        return shell & (high >= 0).all(axis=1)

    return pd.DataFrame(points[~possible(0.03) & possible(0.06)][:300], columns=span.index)
