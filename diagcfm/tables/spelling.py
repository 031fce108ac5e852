"""Numbers as people spell them in files: decimal commas, grouped thousands and typographic signs."""

import numpy as np
import pandas as pd

from diagcfm.errors import InputError
from diagcfm.tables.cells import parse_numbers
from diagcfm.tables.writing import FORMULA_START

__all__ = ["convert_text"]

_EXPONENT = r"(?:[eE][+-]?\d+)?"
_GROUPING = "[ '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}\N{RIGHT SINGLE QUOTATION MARK}]"


def _spelling(decimal: str, thousands: str) -> str:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:(?:[{thousands}]|{_GROUPING})\d{{3}})+)"
    return rf"[+-]?(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+){_EXPONENT}"


_SPELLINGS = {".": _spelling(".", ","), ",": _spelling(",", ".")}


def convert_text(frame: pd.DataFrame, likely_decimal: str | None = None) -> pd.DataFrame:
    """Turn cells of text into numbers or booleans where their column holds those, and strip the rest.

    '1,234' can be read two ways. Other cells of its column decide, then other columns, then
    `likely_decimal`; if none does, the table is refused.
    """
    texts = {name: _tidy(frame[name]) for name in frame.columns if frame[name].dtype.kind not in "fiubMm"}
    fits = {name: _fitting_marks(_typed(frame[name], text)) for name, text in texts.items()}
    evidence = {name: _decisive_marks(fit) for name, fit in fits.items()}
    in_table = set().union(*evidence.values())
    converted = {}
    for name, text in texts.items():
        fit, marks = fits[name], evidence[name] or in_table
        unclear = fit["."] & fit[","] & text.str.contains("[.,]").to_numpy(dtype=bool)
        if len(marks) == 1:
            (mark,) = marks
        elif not unclear.any() or (not evidence[name] and not text[unclear].str.contains(",").any()):
            mark = "."
        elif likely_decimal and not marks:
            mark = likely_decimal
        else:
            row = int(unclear.argmax())
            raise InputError(
                f"Column {name!r}, row {frame.index[row]}: {text.iloc[row]!r} could have a decimal mark or a "
                "thousands separator. Save the table with decimal points and no thousands separators."
            )
        commas = fit[","] & (~fit["."] | (mark == ","))
        converted[name] = _convert(text, commas, fit["."] & ~commas)
    return pd.DataFrame({name: converted.get(name, frame[name]) for name in frame.columns}, index=frame.index)


def _tidy(cells: pd.Series) -> pd.Series:
    text = cells.astype("string[pyarrow]").fillna("").str.strip()
    if text.str.contains("[^ -~]").any():
        text = text.str.normalize("NFC").str.replace("\N{NO-BREAK SPACE}", " ")
    text = text.str.replace(f"^'( *{FORMULA_START})", r"\1", regex=True)
    text = text.str.replace("^\N{MINUS SIGN}", "-", regex=True)
    return text.str.replace(r"^([+-]?\d*\.\d*)[dD]([+-]\d+)$", r"\1e\2", regex=True)  # Fortran's 1.5D+03


def _typed(cells: pd.Series, text: pd.Series) -> pd.Series:
    """The cells that were text in the file. A workbook's true numbers say nothing of its spelling."""
    return text.where(cells.map(type) == str, "") if cells.dtype == object else text  # noqa: E721


def _fitting_marks(text: pd.Series) -> dict[str, np.ndarray]:
    return {mark: text.str.fullmatch(pattern).to_numpy(dtype=bool) for mark, pattern in _SPELLINGS.items()}


def _decisive_marks(fit: dict[str, np.ndarray]) -> set[str]:
    return {mark for mark, other in (".,", ",.") if (fit[mark] & ~fit[other]).any()}


def _convert(text: pd.Series, commas: np.ndarray, points: np.ndarray) -> pd.Series:
    plain = text.mask(commas, text.str.replace(f"[.]|{_GROUPING}", "", regex=True).str.replace(",", "."))
    plain = plain.mask(points, text.str.replace(f",|{_GROUPING}", "", regex=True))
    numbers, _ = parse_numbers(plain)
    numeric, blank = ~np.isnan(numbers), (text == "").to_numpy(dtype=bool)
    if (numeric | blank).all():
        return pd.Series(numbers, index=text.index)
    lower = text.str.lower()
    if lower[~blank].isin(["true", "false"]).all():
        return (lower == "true").astype(object).mask(blank).infer_objects()
    # Whether other text is a category, a mark of a missing value or a mistake depends on the column's role.
    cells = text.astype(object).mask(blank)
    mostly_numbers = numeric.sum() * 2 >= (~blank).sum()
    return (
        cells.mask(numeric, pd.Series(numbers, index=text.index)) if mostly_numbers else cells.infer_objects()
    )
