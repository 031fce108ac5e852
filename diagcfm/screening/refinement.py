"""Moving the best candidates onto their targets, by damped Gauss-Newton steps on the forward ensemble."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from diagcfm.screening.goals import Goals
from diagcfm.screening.knowledge import Knowledge
from diagcfm.screening.steps import gauss_newton_step, movable, moved

__all__ = ["Judged", "Refiner"]

_ROUNDS = 8
_PURSUIT_ROUNDS = 20
_RESTORING_ROUNDS = 2
_FIRST_DAMPING = 1e-3
# A design stops once it misses by less than this share of the usual error, or after three failed steps.
_CLOSE_ENOUGH = 0.02
_DAMPING_GROWTH = 30.0
_MOST_DAMPING = 10.0
# Beyond this many times a label's usual slope, its error is taken to grow with the slope.
_STEEP = 1.5
_VARIATION = 0.05  # Standard deviations.


@dataclass
class Judged:
    """Designs (rows, P) and what the model makes of them; label arrays are (rows, L)."""

    designs: np.ndarray
    labels: np.ndarray
    own_scale: np.ndarray
    scale: np.ndarray  # With the allowance for having been chosen.
    residual: np.ndarray  # From the box aimed at, in usual errors.
    trusted: np.ndarray

    def __getitem__(self, rows: Any) -> "Judged":
        return Judged(*(getattr(self, field.name)[rows] for field in fields(self)))

    def __setitem__(self, rows: Any, other: "Judged") -> None:
        for field in fields(self):
            getattr(self, field.name)[rows] = getattr(other, field.name)

    @property
    def miss(self) -> np.ndarray:
        return np.linalg.norm(self.residual, axis=1)


@dataclass(frozen=True)
class Refiner:
    """Judges and improves designs, each for its own row of goals.

    A design is trusted if it and its labels lie in the table's clouds, its error scale is one that held-out
    rows have shown, and `allowed(designs, specs)` agrees.
    """

    known: Knowledge
    allowed: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None

    def judge(self, designs: np.ndarray, goals: Goals, check_trust: bool = True) -> Judged:
        """Predict the designs' labels and compare them with the goals."""
        calibration, inputs = self.known.surrogate.calibration, np.hstack([designs, goals.conditions])
        labels, own_scale = self.known.surrogate.predict(inputs)
        scale = calibration.for_chosen(labels, own_scale, goals.pushed)
        if goals.pushed.any() or goals.objective:
            # Pushing leads up to cliffs, whose exact place the rows cannot tell.
            steepness = self.known.slopes(inputs) / (_STEEP * self.known.usual_slopes)
            scale *= np.maximum(steepness, 1)
        residual = (labels - labels.clip(*goals.aim(scale))) / calibration.usual_scale
        trusted = np.isfinite(scale).all(axis=1)
        if check_trust:
            trusted &= (own_scale <= calibration.trusted_scale)[:, goals.matters].all(axis=1)
            by_input, by_label = self.known.support.input_cloud, self.known.support.label_cloud
            gap = goals.condition_gap.clip(max=self.known.support.condition_cloud.radius)
            trusted &= by_input.distance(inputs) <= np.hypot(by_input.radius, gap)
            trusted &= by_label.distance(labels) <= by_label.radius
            if self.allowed:
                trusted &= self.allowed(designs, goals.spec)
        return Judged(designs, labels, own_scale, scale, residual, trusted)

    def refine(self, judged: Judged, goals: Goals) -> None:
        """Improve the designs in place. No step leaves the bounds, or ends where the model is not trusted."""
        if not goals.space.continuous.any():
            return
        damping = np.full(len(judged.designs), _FIRST_DAMPING)
        for _ in range(_ROUNDS):
            rows = np.flatnonzero((judged.miss > _CLOSE_ENOUGH) & (damping < _MOST_DAMPING))
            if not len(rows):
                break
            current, own_goals = judged[rows], goals[rows]
            trial = self.judge(self._stepped(current, own_goals, damping[rows]), own_goals)
            better = (trial.miss < current.miss) & (trial.trusted | ~current.trusted)
            judged[rows[better]] = trial[better]
            damping[rows] *= np.where(better, 0.3, _DAMPING_GROWTH)
        if goals.objective:
            self._pursue(judged, goals)

    def _stepped(self, judged: Judged, goals: Goals, damping: np.ndarray) -> np.ndarray:
        usual = self.known.surrogate.calibration.usual_scale
        held = (judged.residual != 0) | ~np.isnan(goals.centre) & (goals.objective is None or goals.bare)
        jacobian = self._jacobian(judged, goals) * (held / usual)[:, :, None]
        return gauss_newton_step(judged.designs, jacobian, judged.residual, goals.space, damping)

    def _jacobian(self, judged: Judged, goals: Goals) -> np.ndarray:
        return self.known.jacobian(np.hstack([judged.designs, goals.conditions]))

    def _pursue(self, judged: Judged, goals: Goals) -> None:
        """Step down the objective and back within the limits, for as long as that gains something."""
        objective, space = goals.objective, goals.space
        assert objective is not None

        def cost(each: Judged) -> np.ndarray:
            # A gain that comes with as much added doubt is no gain.
            doubt = each.scale[:, objective.coordinate] if objective.on_label else 0
            return objective.value(each.designs, each.labels) + doubt

        length = np.where(self._multiply_sound(judged, goals), 0.5, 0.0)
        for _ in range(_PURSUIT_ROUNDS):
            rows = np.flatnonzero(length > 2e-3)
            if not len(rows):
                break
            current, own_goals = judged[rows], goals[rows]
            if objective.on_label:
                slope = self._jacobian(current, own_goals)[:, objective.coordinate]
            else:
                slope = np.arange(current.designs.shape[1]) == objective.coordinate
            step = -objective.sign * slope * movable(current.designs, -objective.sign * slope, space)
            step *= length[rows, None] / (np.linalg.norm(step, axis=1, keepdims=True) + 1e-30)
            designs = moved(current.designs, step, space)
            for _ in range(_RESTORING_ROUNDS):
                trial = self.judge(designs, own_goals, check_trust=False)
                designs = self._stepped(trial, own_goals, np.full(len(rows), _FIRST_DAMPING))
            trial = self.judge(designs, own_goals)
            better = self._sound(trial, own_goals) & (cost(trial) < cost(current))
            judged[rows[better]] = trial[better]
            length[rows] *= np.where(better, 1.2, 0.4)

    def _sound(self, judged: Judged, goals: Goals) -> np.ndarray:
        """Whether each design is trusted, sits on its bare values, and has the confidence asked for."""
        room = goals.room(judged.labels) / judged.scale
        room = np.where(goals.bare, np.where(room >= -0.1, goals.needed, -np.inf), room)
        return judged.trusted & (self.known.surrogate.calibration.confidence(room) >= goals.confidence)

    def _multiply_sound(self, judged: Judged, goals: Goals) -> np.ndarray:
        """Where a spec has only a few sound designs, put variations of them in place of the others."""
        sound, rng = self._sound(judged, goals), np.random.default_rng(0)
        for spec in np.unique(goals.spec[sound]):
            parents, others = (np.flatnonzero((goals.spec == spec) & mask) for mask in (sound, ~sound))
            if len(others) > 3 * len(parents):
                steps = rng.normal(0, _VARIATION, judged.designs[others].shape) * goals.space.continuous
                varied = moved(judged.designs[np.resize(parents, len(others))], steps, goals.space)
                trial = self.judge(varied, goals[others])
                sound[others] = kept = self._sound(trial, goals[others])
                judged[others[kept]] = trial[kept]
        return sound
