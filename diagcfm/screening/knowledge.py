"""All that screening needs of a fitted model."""

from dataclasses import dataclass

from diagcfm.flow.generator import Generator
from diagcfm.screening.support import Support
from diagcfm.screening.surrogate import Surrogate
from diagcfm.tables import Schema

__all__ = ["Knowledge"]


@dataclass(frozen=True, eq=False, repr=False)
class Knowledge:
    """The columns, the flow, the calibrated forward ensemble, and the table's outline."""

    schema: Schema
    generator: Generator
    surrogate: Surrogate
    support: Support
