"""Options and exit statuses that several commands share. This module imports nothing heavy."""

from pathlib import Path
from typing import Annotated

import typer

__all__ = ["ABSTAINED", "BAD_INPUT", "Report", "Seed"]

BAD_INPUT = 2
ABSTAINED = 3

Seed = Annotated[int, typer.Option(min=0, help="The same seed gives the same result.")]
Report = Annotated[Path | None, typer.Option(metavar="FILE", help="Also write a self-contained HTML page.")]
