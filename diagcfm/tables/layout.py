"""Finding the table in a file: its separator, its header and its first row of data."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from diagcfm.tables.cells import NO_NUMBER, is_blank, value_text

__all__ = ["HEAD_ROWS", "Layout", "find_layout", "find_separator", "split_lines"]

HEAD_ROWS = 200
# A comma comes late because it may be a decimal mark. Specs hold bars, and names hold spaces.
_SEPARATORS = ("\t", ";", ",", "|", " ")
_NUMERIC = re.compile(r"[+\-\N{MINUS SIGN}]?[.,]?\d[\d.,'\s]*([eEdD][+-]?\d+)?%?")
_DECIMAL_COMMA = re.compile(r"[+-]?\d+(,\d+)?\s*")
_MISSING = re.compile(NO_NUMBER, re.IGNORECASE)
_REQUIREMENT = re.compile(
    r"(min|max)(,.*)?|[<>=≤≥]+\s*[-+.\d].*|[-+.\d]+\s*(\.\.|\+-|\+/-|±|\|).*", re.IGNORECASE
)
_UNIT = re.compile(
    r"[(\[].*[)\]]|[-%°1]|units?:?|°\w|deg\w*|rad|rpm|bar|psi|ksi|days?|years?|min|h|in|ft|lbf?"
    r"|[nuµμmckMG]?(m|g|s|N|Nm|Pa|W|Wh|J|K|V|A|Hz|L|l|C|mol)(\^?[23²³])?([/*·].+)?"
)


@dataclass(frozen=True)
class Layout:
    """The column names, empty if there is no header, and the number of rows before the data."""

    names: list[str]
    start: int


def split_lines(lines: Sequence[str], separator: str) -> list[list[str]]:
    """The fields of the first rows. A space stands for any run of white space."""
    if separator == " ":
        lines = [line.replace("\t", " ").strip() + "\n" for line in lines]
    return list(itertools.islice(csv.reader(lines, delimiter=separator, skipinitialspace=True), HEAD_ROWS))


def find_separator(lines: Sequence[str]) -> str:
    """The separator that splits the most lines into one number of fields."""
    content = [line for line in lines if line.strip() and not _is_comment([line])][:HEAD_ROWS] or lines
    agreement = {}
    for separator in _SEPARATORS:
        rows = split_lines(content, separator)
        # Bars in a column of categories, or spaces in its names, do not make it several columns.
        incidental = (separator == "|" and len(rows[0] if rows else "") < 2) or (
            separator == " " and not any(_is_value(cell) for row in rows for cell in row)
        )
        widths = Counter([] if incidental else map(len, rows))
        agreement[separator] = max((count for width, count in widths.items() if width > 1), default=0)
    best = max(agreement.values())
    decimal_commas = (
        len(content) > 1 and "," not in content[0] and all(map(_DECIMAL_COMMA.fullmatch, content[1:]))
    )
    if best * 2 <= len(content) or decimal_commas:
        return "\t"  # a single column
    return next(separator for separator in _SEPARATORS if agreement[separator] >= 0.8 * best)


def find_layout(rows: Sequence[Sequence[object]]) -> Layout:
    """Find the header among the first rows, past any title, and the data, past any row of units."""
    cells = [["" if is_blank(cell) else value_text(cell).strip() for cell in row] for row in rows]
    filled = [sum(map(bool, row)) for row in cells]
    used = [index for index, count in enumerate(filled) if count]
    if not used:
        return Layout([], len(rows))
    usual = sorted(filled[index] for index in used)[len(used) // 2]
    full = [index for index in used if filled[index] > usual / 2]
    first = next((index for index in full if _is_data(cells, index, after_names=index > full[0])), None)
    above = [index for index in full if first is None or index < first]
    if not above:
        return Layout([], full[0])
    if first is None:  # nothing but text
        above = above[:1]
    units = above.pop() if len(above) > 1 and _is_units(cells[above[-1]]) else None
    # Of a title, a row of groups and the names, the names fit the data's width best and come last.
    width = max(map(len, cells[first:]))
    header = max(above, key=lambda index: (-abs(filled[index] - width), not _is_comment(cells[index]), index))
    names = list(cells[header])
    if _is_comment(names) and names[0] != "#":
        names[0] = names[0].lstrip("#% ")
    elif names[0] == "#" and first is not None and len(names) > len(cells[first]):
        names = names[1:]
    elif _has_row_numbers(cells[header + 1 :], len(names)):
        names = ["", *names]
    skipped = [
        index for index in range(header + 1, first or 0) if index == units or _is_comment(cells[index])
    ]
    return Layout(names, max([header, *skipped]) + 1)


def _has_row_numbers(rows: Sequence[Sequence[str]], named: int) -> bool:
    """Whether each row starts with its number, for which the header has no place, as R writes tables."""
    rows = [row for row in rows if row]
    if len(rows) < 2 or not all(len(row) == named + 1 and row[0].isdecimal() and row[-1] for row in rows):
        return False
    return all(float(row[0]) < float(later[0]) for row, later in itertools.pairwise(rows))


def _is_comment(row: Sequence[str]) -> bool:
    return bool(row) and bool(re.match(r"[#%](?!\d)", row[0])) and not _MISSING.fullmatch(row[0])


def _is_value(cell: str) -> bool:
    return bool(_NUMERIC.fullmatch(cell) or _REQUIREMENT.fullmatch(cell))


def _is_data(rows: Sequence[Sequence[str]], index: int, after_names: bool) -> bool:
    """Whether a row holds numbers. Names may be numbers too, but then some stand as text over numbers."""
    row = rows[index]
    present = [cell for cell in row if cell]
    if _is_comment(row) or not any(map(_is_value, row)):
        return False
    if not after_names and len(present) > 2 and present == list(map(str, range(len(present)))):
        return False  # pandas' names for the columns of an array
    later = [other for other in rows[index + 1 :][-20:] if any(other)]
    misfits = 0
    for place, cell in enumerate(row):
        if not _is_value(cell) and not _MISSING.fullmatch(cell):
            column = [other[place] for other in later if place < len(other) and other[place]]
            misfits += sum(map(_is_value, column)) > len(column) / 2
    # Below a row of names, a few faulty cells do not make a second header.
    below_names = (
        after_names
        and len(rows[index - 1]) == len(row)
        and sum(map(bool, rows[index - 1])) >= len(present) - 1
    )
    return misfits <= (sum(map(_is_value, row)) if below_names else 0)


def _is_units(row: Sequence[str]) -> bool:
    present = [cell for cell in row if cell]
    return len(set(present)) < len(present) or sum(
        bool(_UNIT.fullmatch(cell)) for cell in present
    ) * 2 >= len(present)
