"""Numbers as people spell them in files: decimal commas, grouped thousands and typographic signs."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from diagcfm.errors import InputError
from diagcfm.tables.cells import parse_numbers
from diagcfm.tables.writing import FORMULA_START

__all__ = ["Spelling", "TextCells"]

_EXPONENT = r"(?:[eE][+-]?\d+)?"
_GROUPING = "[ '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}\N{RIGHT SINGLE QUOTATION MARK}]"


def _spelling(decimal: str, thousands: str) -> str:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:(?:[{thousands}]|{_GROUPING})\d{{3}})+)"
    return rf"[+-]?(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+){_EXPONENT}"


_SPELLINGS = {".": _spelling(".", ","), ",": _spelling(",", ".")}


class TextCells:
    """Cells that are not all plain numbers. Each distinct `text` is examined once; `codes` maps rows to them.

    `fits[mark]` says which texts are numbers if that is the decimal mark.
    """

    def __init__(self, cells: pd.Series) -> None:
        text = cells.astype("string[pyarrow]").fillna("")
        if cells.dtype == object:  # A workbook's true numbers say nothing of its spelling.
            self.codes, self.spelt = np.arange(len(cells)), (cells.map(type) == str).to_numpy()  # noqa: E721
        else:
            self.codes, text = pd.factorize(text)
            self.spelt = np.ones(len(text), dtype=bool)
        self.index, self.text = cells.index, _tidy(pd.Series(text.array))
        self.fits = {mark: _matches(self.text, pattern) for mark, pattern in _SPELLINGS.items()}
        self.fits[","] = self.fits[","] & self.spelt


@dataclass
class Spelling:
    """What one column holds, as far as `study` has seen. `marks` are the decimal marks it proves."""

    marks: set[str] = field(default_factory=set)
    filled: int = 0
    numbers: int = 0
    truths: int = 0
    unclear: tuple[object, str] | None = None  # the first cell that can be read two ways, and its row
    unclear_comma: bool = False

    def study(self, cells: TextCells) -> None:
        """Take in more of the column."""
        text, point, comma = cells.text, cells.fits["."], cells.fits[","]
        self.marks |= {
            mark
            for mark, only in ((".", point & ~comma), (",", comma & ~point))
            if (only & cells.spelt).any()
        }
        counts = np.bincount(cells.codes, minlength=len(text))
        self.filled += counts[(text != "").to_numpy(dtype=bool)].sum()
        self.numbers += counts[point | comma].sum()
        self.truths += counts[_matches(text.str.lower(), "true|false")].sum()
        unclear = point & comma & _matches(text, ".*[.,].*")
        if unclear.any():
            row = unclear[cells.codes].argmax()
            self.unclear = self.unclear or (cells.index[row], text[cells.codes[row]])
            self.unclear_comma |= bool(text[unclear].str.contains(",").any())

    def decimal_mark(self, name: str, in_table: set[str], likely: str | None) -> str:
        """'1,234' can be read two ways. The column decides, then the table, then `likely`, if any does."""
        marks = self.marks or in_table
        if len(marks) == 1:
            return min(marks)
        if self.unclear is None or not (self.marks or self.unclear_comma):
            return "."
        if likely and not marks:
            return likely
        row, text = self.unclear
        raise InputError(
            f"Column {name!r}, row {row}: {text!r} could have a decimal mark or a thousands separator. "
            "Save the table with decimal points and no thousands separators."
        )

    def convert(self, cells: TextCells, mark: str) -> pd.Series:
        """The cells as numbers or booleans if the whole column holds those, and else as tidy text."""
        text = cells.text
        values = text.mask(text == "")
        if self.numbers == self.filled:
            values = pd.Series(_numbers(cells, mark))
        elif self.truths == self.filled:
            values = (values.str.lower() == "true").astype("boolean")
        elif self.numbers * 2 >= self.filled:
            # Whether other text is a category, a missing value or a mistake depends on the column's role.
            numbers = pd.Series(_numbers(cells, mark))
            values = values.astype("str").astype(object).mask(numbers.notna(), numbers)
            whole = ((numbers % 1 == 0) & (numbers.abs() < 2**53)).to_numpy()
            values[whole] = numbers[whole].astype(int).astype(object)
        else:
            values = values.astype("str")
        return values.take(cells.codes).set_axis(cells.index)


def _matches(text: pd.Series, pattern: str) -> np.ndarray:
    return text.str.fullmatch(pattern).to_numpy(dtype=bool)


def _tidy(text: pd.Series) -> pd.Series:
    text = text.str.strip()
    if _matches(text, "[-+.,0-9eE]*").all():
        return text
    if text.str.contains("[^ -~]").any():
        text = text.str.normalize("NFC").str.replace("\N{NO-BREAK SPACE}", " ")
    text = text.str.replace(f"^'( *{FORMULA_START})", r"\1", regex=True)
    text = text.str.replace("^\N{MINUS SIGN}", "-", regex=True)
    return text.str.replace(r"^([+-]?\d*\.\d*)[dD]([+-]\d+)$", r"\1e\2", regex=True)  # Fortran's 1.5D+03


def _numbers(cells: TextCells, mark: str) -> np.ndarray:
    """Each distinct text as a number, or NaN."""
    commas = cells.fits[","] & (~cells.fits["."] | (mark == ","))
    numbers = np.full(len(commas), np.nan)
    for chosen, thousands in ((commas, "[.]"), (cells.fits["."] & ~commas, ",")):
        plain = cells.text[chosen].str.replace(f"{thousands}|{_GROUPING}", "", regex=True)
        numbers[chosen] = parse_numbers(plain.str.replace(",", "."))[0]
    return numbers
