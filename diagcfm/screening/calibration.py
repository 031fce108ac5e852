"""Conformal intervals, and the confidence that a design meets its limits."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from diagcfm.errors import InputError

__all__ = ["Calibration"]

# A design is chosen, not drawn, so its error bars are widened by this factor. See docs/confidence.md.
SELECTION_ALLOWANCE = 1.25
# The model is not trusted where its error scale is this many times that of nearly every held-out row.
_TRUSTED_QUANTILE = 0.995
_TRUSTED_FACTOR = 1.5


@dataclass(frozen=True, eq=False)
class Calibration:
    """Held-out rows' error `scales` and `scores`, |error| / scale, each (rows, L).

    `designs` counts the distinct designs among them: rows of one design are not independent evidence.
    """

    scales: np.ndarray
    scores: np.ndarray
    designs: int

    def check(self, confidence: float) -> float:
        """`confidence`, if the held-out rows are enough to support it."""
        if not isinstance(confidence, float | np.floating) or not 0 < confidence < 1:
            raise InputError(f"confidence must be a number between 0 and 1, such as 0.9, not {confidence!r}.")
        if confidence > self.designs / (self.designs + 1):
            most = math.floor(1e4 * self.designs / (self.designs + 1)) / 1e4
            raise InputError(
                f"A confidence of {confidence} cannot be backed by the {self.designs:,} designs that this "
                f"model was calibrated on. The most is {most}."
            )
        return float(confidence)

    def interval(self, confidence: float) -> np.ndarray:
        """Each label's split-conformal half-width (L,) for a new row, in scales."""
        return _quantile(self.scores, confidence * (self.designs + 1) / self.designs)

    def margin(self, confidence: float, labels: np.ndarray) -> float:
        """The room, in scales, that a design needs on each of the masked labels to reach `confidence`."""
        key = confidence, labels.tobytes()
        if key not in self._margins:
            share = confidence + math.sqrt(confidence * (1 - confidence) / self.designs)
            self._margins[key] = float(_quantile(self.scores[:, labels].max(axis=1, initial=0), share))
        return self._margins[key]

    def confidence(self, room: np.ndarray) -> np.ndarray:
        """The confidence (designs,) that no label errs by more than its `room` (designs, L), in scales.

        It is the share of held-out rows whose errors would all have fitted, had each pointed at the nearer
        limit, less one standard error (Wilson's lower bound). Unlimited labels have infinite room.
        """
        limited = np.flatnonzero((room < np.inf).any(axis=0))
        if not len(limited):
            return np.ones(len(room))
        fits = np.ones((len(room), len(self.scores)), bool)
        for label in limited:
            fits &= self._scores_by_label[label] <= room[:, label, None]
        share, n = np.count_nonzero(fits, axis=1) / len(self.scores), self.designs
        bound = (share + 0.5 / n - np.sqrt(share * (1 - share) / n + 0.25 / n**2)) / (1 + 1 / n)
        return np.where(share > 0, bound, 0.0)

    def for_chosen(self, scale: np.ndarray) -> np.ndarray:
        """The scale to assume for a design that a search picked.

        Among a million candidates the members agree somewhere by luck, so none is credited with a smaller
        scale than the usual held-out row's.
        """
        return SELECTION_ALLOWANCE * np.maximum(scale, self.usual_scale)

    @cached_property
    def usual_scale(self) -> np.ndarray:
        """The median scale (L,) of held-out rows."""
        return np.median(self.scales, axis=0)

    @cached_property
    def trusted_scale(self) -> np.ndarray:
        """The largest scale (L,) at which the held-out rows still speak for a design."""
        return _TRUSTED_FACTOR * _quantile(self.scales, _TRUSTED_QUANTILE)

    @cached_property
    def _scores_by_label(self) -> np.ndarray:
        return np.ascontiguousarray(self.scores.T)

    @cached_property
    def _margins(self) -> dict[tuple[float, bytes], float]:
        return {}


def _quantile(values: np.ndarray, share: float) -> np.ndarray:
    """The smallest value that at least `share` of the rows do not exceed."""
    place = min(math.ceil(share * len(values) - 1e-9), len(values)) - 1
    return np.partition(values, place, axis=0)[place]
