"""Levenberg-Marquardt on exact Jacobians, for many stacks at once, within bounds and in float64."""

from typing import NamedTuple

import numpy as np

from diagcfm.engine.threads import map_tasks, raise_if_cancelled
from diagcfm.kernels.film_steps import damped_steps
from diagcfm.optics.objective import Objective, Residuals

__all__ = ["Bounds", "Stacks", "refine"]

FIRST_DAMPING, LEAST_DAMPING, MOST_DAMPING = 0.1, 1e-12, 1e4
EASING, STIFFENING = 3.0, 4.0
# A stack has converged when a good step gains less than this share of its cost.
SMALLEST_GAIN = 1e-7
# The Jacobians of one task: about a megabyte, which stays in a core's cache.
SLOPES_PER_TASK = 2**17


class Bounds(NamedTuple):
    low: np.ndarray  # (layers,), in nm
    high: np.ndarray


class Stacks(NamedTuple):
    """Stacks and their costs."""

    thickness_nm: np.ndarray  # (stacks, layers)
    cost: np.ndarray  # (stacks,)

    @classmethod
    def merged(cls, *groups: "Stacks") -> "Stacks":
        """All the groups' stacks, cheapest first."""
        thickness_nm, cost = (np.concatenate(parts) for parts in zip(*groups, strict=True))
        order = np.argsort(cost, kind="stable")
        return cls(thickness_nm[order], cost[order])

    def at(self, rows: slice | list[int] | np.ndarray) -> "Stacks":
        return Stacks(self.thickness_nm[rows], self.cost[rows])


def _cost(residual: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", residual, residual)


def _descend(
    objective: Objective, residuals: Residuals, bounds: Bounds, starts: np.ndarray, steps: int, uphill: float
) -> Stacks:
    best = Stacks(starts.copy(), _cost(residuals(objective.values(starts))[0]))
    rows, current, damping = np.arange(len(starts)), starts, np.full(len(starts), FIRST_DAMPING)
    for _ in range(steps):
        raise_if_cancelled()
        values, slopes = objective.values_and_slopes(current)
        residual, scale = residuals(values)
        step = damped_steps(slopes, scale, residual, current <= bounds.low, current >= bounds.high, damping)
        # fmax and fmin also replace the NaN of a singular system, so that such a step is merely rejected.
        trial = np.fmin(np.fmax(current + step, bounds.low), bounds.high)
        cost, trial_cost = _cost(residual), _cost(residuals(objective.values(trial))[0])

        record = trial_cost < best.cost[rows]
        best.thickness_nm[rows[record]], best.cost[rows[record]] = trial[record], trial_cost[record]
        current = np.where((trial_cost < uphill * cost)[:, None], trial, current)
        damping = np.where(
            trial_cost < cost, np.maximum(damping / EASING, LEAST_DAMPING), damping * STIFFENING
        )
        moving = (np.abs(cost - trial_cost) > SMALLEST_GAIN * cost) & (damping < MOST_DAMPING)
        if not moving.all():
            rows, current, damping = rows[moving], current[moving], damping[moving]
            if not len(rows):
                break
    return best


def refine(
    objective: Objective,
    residuals: Residuals,
    bounds: Bounds,
    starts: np.ndarray,
    steps: int,
    uphill: float = 1.0,
) -> Stacks:
    """The best point that each start reaches in `steps` steps, cheapest first.

    A step that multiplies the cost by less than `uphill` is taken, which carries a stack over small ridges.
    """
    size = max(SLOPES_PER_TASK // (starts.shape[1] * len(objective.ideal)), 1)
    batches = np.array_split(starts.astype(np.float64), -(-len(starts) // size))
    return Stacks.merged(
        *map_tasks(lambda batch: _descend(objective, residuals, bounds, batch, steps, uphill), batches)
    )
