"""The encoded table, and which of its rows are held out from what."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from diagcfm.tables import Schema

__all__ = ["FEWEST_DESIGNS", "Rows"]

FEWEST_DESIGNS = 20
# Below this, a tenth of the designs is too few to calibrate on, and too many to spare.
_CROSS_FIT_BELOW = 8000
_FOLDS = 5
_MOST_HELD_OUT = 8192


@dataclass(frozen=True, eq=False)
class Rows:
    """Float32 rows in random order. Each design has a random `position` in [0, 1), by which rows are split."""

    inputs: np.ndarray
    labels: np.ndarray
    size: int
    keys: np.ndarray
    groups: np.ndarray

    @classmethod
    def encode(cls, frame: pd.DataFrame, schema: Schema, rng: np.random.Generator) -> "Rows":
        """The complete rows of `frame`. Those of one design stay together, if there are enough designs."""
        order = rng.permutation(len(frame))
        blocks = [encoder.encode(frame).astype(np.float32) for encoder in (schema.designs, schema.conditions)]
        inputs, labels = np.hstack(blocks)[order], schema.labels.encode(frame).astype(np.float32)[order]
        keys = schema.design_keys(frame)[order]
        groups = pd.factorize(keys)[0]
        if groups.max() + 1 < FEWEST_DESIGNS:
            groups = np.unique(inputs, axis=0, return_inverse=True)[1].ravel()
        if groups.max() + 1 < FEWEST_DESIGNS:
            groups = np.arange(len(groups))
        return cls(inputs, labels, schema.designs.width, keys, rng.permutation(groups.max() + 1)[groups])

    @property
    def designs(self) -> np.ndarray:
        return self.inputs[:, : self.size]

    @property
    def conditions(self) -> np.ndarray:
        return self.inputs[:, self.size :]

    @cached_property
    def group_count(self) -> int:
        return int(self.groups.max()) + 1

    @cached_property
    def position(self) -> np.ndarray:
        return self.groups / self.group_count

    @property
    def cross_fitted(self) -> bool:
        """Whether every row is held out in turn, and the final ensemble trained on all."""
        return self.group_count < _CROSS_FIT_BELOW

    @cached_property
    def spare(self) -> np.ndarray:
        """A mask of the rows that the flow never trains on."""
        return self.position < min(0.1, _MOST_HELD_OUT / self.group_count)

    @cached_property
    def folds(self) -> list[np.ndarray]:
        """Masks of the rows that each ensemble holds out."""
        if self.cross_fitted:
            return [np.floor(self.position * _FOLDS) == fold for fold in range(_FOLDS)]
        return [self.spare]

    @cached_property
    def tuning(self) -> np.ndarray:
        """A mask of the held-out rows that choices may depend on. In a large table the rest calibrate."""
        if self.cross_fitted:
            return np.ones(len(self.groups), bool)
        return self.spare & (self.groups % 2 == 0)
