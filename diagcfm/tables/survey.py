"""From a file's raw cells to a table. The values are the same however the rows are cut into parts."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import pandas as pd

from diagcfm.errors import InputError
from diagcfm.tables.names import check_distinct
from diagcfm.tables.spelling import Spelling, TextCells
from diagcfm.tables.writing import FORMULA_START

__all__ = ["Survey", "data_parts"]

Part = dict[int, pd.Series | TextCells]

_SUMMARY_ROW = re.compile(r"((grand )?totals?|sum|mean|average|median|std)[.:]?", re.IGNORECASE)
# A shorter part joins the one before, so that closing rows are judged beside enough others.
_FEWEST_ROWS = 1000


def data_parts(bodies: Iterable[pd.DataFrame]) -> Iterator[Part]:
    """The columns of each body, without empty rows, remarks and closing totals. Rows are counted from 0."""
    remaining, start = map(_without_remarks, bodies), 0
    held = next(remaining)
    for body in remaining:
        if len(body) < _FEWEST_ROWS:
            held = pd.concat([held, body])
        else:
            yield _columns(held, start)
            held, start = body, start + len(held)
    while len(held) and _ends_in_summary(held):
        held = held.iloc[:-1]
    yield _columns(held, start)


class Survey:
    """What each column holds, over all the parts of a file."""

    def __init__(self, parts: Iterable[Part]) -> None:
        self._spellings: dict[int, Spelling] = defaultdict(Spelling)
        for part in parts:
            for place, cells in part.items():
                if isinstance(cells, TextCells):
                    self._spellings[place].study(cells)
                else:
                    self._spellings[place].filled += cells.count()

    def tables(
        self, parts: Iterable[Part], header: Sequence[str], path: Path, likely_decimal: str | None = None
    ) -> Iterator[pd.DataFrame]:
        """The same parts, with their columns named and their cells converted."""
        spellings, titles, start = self._spellings, self._titles(header, path), 0
        in_table = set().union(*(spelling.marks for spelling in spellings.values()))
        marks = {
            place: spellings[place].decimal_mark(title, in_table, likely_decimal)
            for place, title in titles.items()
        }
        for part in parts:
            columns = {
                title: spellings[place].convert(cells, marks[place])
                if isinstance(cells := part[place], TextCells)
                else cells
                for place, title in titles.items()
            }
            frame = pd.DataFrame(columns, copy=False).dropna(how="all")
            yield frame.set_axis(range(start, start + len(frame)))
            start += len(frame)

    def _titles(self, header: Sequence[str], path: Path) -> dict[int, str]:
        titles: dict[int, str] = {}
        for place, spelling in self._spellings.items():
            title = " ".join(header[place].splitlines()) if place < len(header) else ""
            if title or spelling.filled:
                title = re.sub(f"^'(?={FORMULA_START})", "", title)
                titles[place] = title or f"{'unnamed' if header else 'column'}_{len(titles) + 1}"
        if not titles:
            raise InputError(f"{path} is empty.")
        check_distinct(list(titles.values()), str(path))
        return titles


def _without_remarks(body: pd.DataFrame) -> pd.DataFrame:
    body = body.dropna(how="all")
    if body.shape[1] > 1 and body[0].dtype.kind not in "fiubM":
        return body[~body[0].astype("string").str.match(r"#\s|```", na=False)]
    return body


def _ends_in_summary(body: pd.DataFrame) -> bool:
    """Whether the last row is named Total or the like. A word that other rows hold too is a category."""
    cells = body[body.iloc[-1].first_valid_index()]
    return bool(_SUMMARY_ROW.fullmatch(str(cells.iloc[-1]).strip())) and (cells == cells.iloc[-1]).sum() == 1


def _columns(body: pd.DataFrame, start: int) -> Part:
    body = body.set_axis(range(start, start + len(body)))
    return {
        place: cells if cells.dtype.kind in "fiubMm" else TextCells(cells)
        for place, (_, cells) in enumerate(body.items())
    }
