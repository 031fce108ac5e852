"""Values as text, for pages and for the terminal."""

import re

import numpy as np
import pandas as pd

from diagcfm.tables.cells import is_blank
from diagcfm.tables.names import without_units

__all__ = ["LABELS_CAPTION", "SUMMARY_CAPTION", "cell_text", "is_numeric", "short_name"]

SUMMARY_CAPTION = (
    "Forward error and round trip are mean squared errors over min-max scaled labels. Diversity is the "
    "variance among a target's designs."
)
LABELS_CAPTION = "Each label's error in its own units, and each baseline's root mean square error."

_STARTS_AS_NUMBER = re.compile(r"[+-]?\d[\d.,e+-]*%?( [(\[].*)?|")


def cell_text(value: object, digits: int = 5) -> str:
    """A value with few enough digits to read."""
    if isinstance(value, np.generic):
        value = value.item()
    if is_blank(value):
        return ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.0f}" if 10**digits <= abs(value) < 1e9 else f"{value + 0.0:.{digits}g}"
    return str(value)


def short_name(name: str, longest: int = 28) -> str:
    """A column's name, without its brackets if it is too long for a label."""
    return name if len(name) <= longest else without_units(name)


def is_numeric(cells: pd.Series) -> bool:
    """Whether a column reads best aligned to the right."""
    return all(_STARTS_AS_NUMBER.fullmatch(cell_text(cell)) for cell in cells)
