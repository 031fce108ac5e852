"""What a fitted model consists of."""

from dataclasses import dataclass

from diagcfm.flow.generator import Generator
from diagcfm.screening.support import Support
from diagcfm.screening.surrogate import Surrogate
from diagcfm.summary import FitSummary
from diagcfm.tables import Schema

__all__ = ["Parts"]


@dataclass(frozen=True, eq=False, repr=False)
class Parts:
    """The columns, the flow, the calibrated forward ensemble, the table's outline, and the held-out errors."""

    schema: Schema
    generator: Generator
    surrogate: Surrogate
    support: Support
    summary: FitSummary
