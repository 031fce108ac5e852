"""Forward error, round trip and diversity (section 5, appendix G), of a method and of what needs none."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch

from diagcfm.paper.datasets import Dataset, Judge, Rows
from diagcfm.paper.methods import Invertible
from diagcfm.paper.presets import Budget

__all__ = [
    "THRESHOLDS",
    "Figures",
    "accuracy",
    "diversity",
    "label_errors",
    "measure",
    "misses",
    "trivial_baselines",
]

Figures = dict[str, Any]

THRESHOLDS = np.logspace(-5, 0, 16)
_DISTANCES_AT_ONCE = 1 << 25


def label_errors(reached: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Each row's mean squared error. The paper's formulas show a sum, but its figures fit the mean."""
    return np.square(reached - wanted, dtype=float).mean(axis=1)


def misses(judge: Judge, designs: np.ndarray, targets: Rows) -> np.ndarray:
    """Each design's round-trip error."""
    if not np.isfinite(designs).all():
        raise FloatingPointError("some designs are not finite: training has diverged")
    return label_errors(judge(designs, targets.conditions), targets.labels)


def accuracy(model: Invertible, test: Rows, judge: Judge) -> Figures:
    """The mean errors on the test rows, with one design for each."""
    return {
        "forward_error": label_errors(model.analyze(test.designs, test.conditions), test.labels).mean(),
        "round_trip": misses(judge, model.sample(test, np.random.default_rng(model.seed)), test).mean(),
    }


def diversity(designs: Iterable[np.ndarray], counted: np.ndarray | None = None) -> float | None:
    """The variance among a target's designs (targets, draws, P), averaged over targets and variables.

    With `counted` (targets, draws), over those designs, and the targets that have two or more of them.
    """
    groups = designs if counted is None else [own[mask] for own, mask in zip(designs, counted, strict=True)]
    variances = [group.var(axis=0, ddof=1).mean() for group in groups if len(group) > 1]
    return float(np.mean(variances)) if variances else None


def measure(model: Invertible, test: Rows, judge: Judge, budget: Budget) -> Figures:
    """The accuracy, the diversity, and the diversity of the designs within each of `THRESHOLDS`."""
    targets = test.first(budget.targets, budget.draws)
    drawn = model.sample(targets, np.random.default_rng([model.seed, 1]))
    errors = misses(judge, drawn, targets).reshape(-1, budget.draws)
    designs = drawn.reshape(*errors.shape, -1)
    return accuracy(model, test, judge) | {
        "diversity": diversity(designs),
        "share_within": [np.mean(errors < threshold) for threshold in THRESHOLDS],
        "diversity_within": [diversity(designs, errors < threshold) for threshold in THRESHOLDS],
    }


def trivial_baselines(data: Dataset, judge: Judge, device: str) -> dict[str, Figures]:
    """Answers from the training rows alone: their mean label, a random one, and the nearest one."""
    train, test = data.train, data.test

    def nearest(known: np.ndarray, asked: np.ndarray) -> Rows:
        points, queries = (
            torch.tensor(np.hstack([block, rows.conditions]), device=device)
            for block, rows in ((known, train), (asked, test))
        )
        parts = queries.split(max(_DISTANCES_AT_ONCE // len(points), 1))
        return train.take(
            torch.cat([torch.cdist(part, points).argmin(dim=1) for part in parts]).numpy(force=True)
        )

    random = train.take(np.random.default_rng(0).integers(len(train.labels), size=len(test.labels)))
    return {
        "mean label": {"forward_error": label_errors(train.labels.mean(axis=0), test.labels).mean()},
        "random row": {
            "forward_error": label_errors(random.labels, test.labels).mean(),
            "round_trip": misses(judge, random.designs, test).mean(),
            "diversity": diversity(random.designs[None]),
        },
        "nearest row": {
            "forward_error": label_errors(nearest(train.designs, test.designs).labels, test.labels).mean(),
            "round_trip": misses(judge, nearest(train.labels, test.labels).designs, test).mean(),
        },
    }
