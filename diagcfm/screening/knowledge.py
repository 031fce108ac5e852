"""All that screening needs of a fitted model."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from diagcfm.engine import CompiledEnsemble
from diagcfm.flow.generator import Generator
from diagcfm.screening.support import Support
from diagcfm.screening.surrogate import Surrogate
from diagcfm.tables import Schema

__all__ = ["Knowledge"]

_SLOPE_ROWS = 256


@dataclass(frozen=True, eq=False, repr=False)
class Knowledge:
    """The columns, the flow, the calibrated forward ensemble, and the table's outline."""

    schema: Schema
    generator: Generator
    surrogate: Surrogate
    support: Support

    def kept_rows(self, places: slice | list[int]) -> pd.DataFrame:
        """Some of the rows that `support` holds, in the user's units."""
        roles = ("designs", "conditions", "labels")
        parts = [getattr(self.schema, role).decode(getattr(self.support, role)[places]) for role in roles]
        return pd.concat(parts, axis=1)

    def jacobian(self, inputs: np.ndarray, ensemble: CompiledEnsemble | None = None) -> np.ndarray:
        """The labels' derivatives (rows, L, P) along the design variables, at [designs, conditions].

        `ensemble` is one that `Surrogate.of_labels` made, for some of the labels.
        """
        return (ensemble or self.surrogate.ensemble).jacobian(inputs)[2][:, :, : self.schema.designs.width]

    @cached_property
    def usual_slopes(self) -> np.ndarray:
        """Each label's median slope (L,) at the table's rows. A label that is mostly flat gets a floor."""
        inputs = np.hstack([self.support.designs[:_SLOPE_ROWS], self.support.conditions[:_SLOPE_ROWS]])
        return np.maximum(np.median(np.linalg.norm(self.jacobian(inputs), axis=2), axis=0), 0.1)
