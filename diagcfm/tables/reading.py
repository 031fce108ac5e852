"""Reading tables from delimited text, workbooks and Parquet files."""

import csv
import io
import itertools
import os
import re
import warnings
import zipfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from diagcfm.errors import InputError
from diagcfm.files import PathLike, check_input
from diagcfm.tables.layout import HEAD_ROWS, Layout, find_layout, find_separator, split_lines
from diagcfm.tables.limits import MAX_FILE_BYTES, MAX_WORKBOOK_BYTES, check_limit, check_shape
from diagcfm.tables.names import find_name, listing, suggestion
from diagcfm.tables.spelling import convert_text
from diagcfm.tables.writing import FORMULA_START

__all__ = ["TableLike", "read_table"]

TableLike: TypeAlias = pd.DataFrame | PathLike

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
# A table holds too few letters to tell one legacy code page from another.
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_SUMMARY_ROW = re.compile(r"((grand )?totals?|sum|mean|average|median|std)[.:]?", re.IGNORECASE)


def read_table(
    table: TableLike,
    *,
    sheet: str | None = None,
    names: Sequence[str] | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """A DataFrame with distinct text names, from a DataFrame or a file. The input is never changed.

    `sheet` picks a workbook's sheet; the default is the largest visible one. `names` names the columns, in
    place of the header or of `column_1`, `column_2`, ... for a file that has none. `encoding` is for text
    that is neither Unicode nor Windows-1252.
    """
    if isinstance(table, pd.DataFrame):
        check_shape(len(table), table.shape[1], "The table")
        frame, subject = table, "The table"
    elif isinstance(table, str | os.PathLike):
        frame, subject = _read_file(check_input(table), sheet, encoding), str(table)
    else:
        raise InputError(
            f"A table must be a pandas DataFrame or the path of a file, not {type(table).__name__}."
        )
    if names is not None and len(names) != frame.shape[1]:
        raise InputError(f"{subject} has {frame.shape[1]} columns, but {len(names)} names were given.")
    titles = [str(name) for name in (frame.columns if names is None else names)]
    _check_distinct(titles, subject)
    return frame if titles == list(frame.columns) else frame.set_axis(titles, axis=1)


def _check_distinct(names: Sequence[str], subject: str) -> None:
    repeated = [name for name, count in Counter(names).items() if count > 1]
    if repeated:
        raise InputError(f"{subject} has more than one column named {listing(repeated)}. Rename them.")


def _read_file(path: Path, sheet: str | None, encoding: str | None) -> pd.DataFrame:
    check_limit(path.stat().st_size, MAX_FILE_BYTES, str(path), "bytes")
    suffix = path.suffix.lower()
    if suffix in _WORKBOOKS:
        return _read_workbook(path, sheet)
    if sheet is not None:
        raise InputError(f"{path} is not a workbook, so it has no sheet {sheet!r}.")
    return _read_parquet(path) if suffix in (".parquet", ".pq") else _read_text(path, encoding)


def _read_parquet(path: Path) -> pd.DataFrame:
    import pyarrow
    import pyarrow.parquet

    try:
        metadata = pyarrow.parquet.read_metadata(path)
        check_shape(metadata.num_rows, metadata.num_columns, str(path))
        frame = pd.read_parquet(path)
        return frame.reset_index(drop=not any(frame.index.names), allow_duplicates=True)
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(f"{path} cannot be read as a Parquet file: {error}") from error


def _read_workbook(path: Path, sheet: str | None) -> pd.DataFrame:
    import python_calamine as calamine

    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                unpacked = sum(member.file_size for member in archive.infolist())
            check_limit(
                unpacked, MAX_WORKBOOK_BYTES, str(path), "bytes unpacked", "Save it as CSV or Parquet."
            )
        with calamine.CalamineWorkbook.from_path(path) as book:
            titles = [
                tab.name for tab in book.sheets_metadata if tab.visible == calamine.SheetVisibleEnum.Visible
            ]
            if sheet is not None:
                found = find_name(sheet, book.sheet_names)
                if found is None:
                    raise InputError(
                        f"{path} has no sheet {sheet!r}. {suggestion(sheet, book.sheet_names, 'sheets')}"
                    )
                titles = [found]
            # A cover or a sheet of notes is smaller than the data.
            sheets = [book.get_sheet_by_name(title, load_merged_cells=False) for title in titles]
            chosen = max(sheets, key=lambda tab: tab.height * tab.width)
            tables = [tab.name for tab in sheets if tab.height > 1 and tab.width > 1]
            if len(tables) > 1:
                message = (
                    f"{path} has the sheets {listing(tables)}. Only the largest, {chosen.name!r}, was read."
                )
                warnings.warn(message, stacklevel=4)
            check_shape(chosen.height, chosen.width, str(path))
            rows = chosen.to_python()
    except (calamine.CalamineError, zipfile.BadZipFile, OSError) as error:
        raise InputError(f"{path} cannot be read as a workbook: {error}") from error
    layout = find_layout(rows[:HEAD_ROWS])
    body = pd.DataFrame(rows[layout.start :], columns=range(chosen.width), dtype=object)
    return _finish(body.mask(body == "").infer_objects(), layout.names, path)


def _decode(path: Path, encoding: str | None) -> str:
    import chardet

    raw = path.read_bytes()
    encoding = (
        encoding or chardet.detect(raw, max_bytes=len(raw) + 1, include_encodings=_ENCODINGS)["encoding"]
    )
    if encoding is None:
        raise InputError(
            f"{path} is not text. A workbook's name must end in .xlsx, a Parquet file's in .parquet."
        )
    try:
        return raw.decode(encoding)
    except (UnicodeError, LookupError) as error:
        raise InputError(f"{path} cannot be read as {encoding} text: {error}. Save it as UTF-8.") from error


def _read_text(path: Path, encoding: str | None) -> pd.DataFrame:
    text = _decode(path, encoding).replace("\r\n", "\n").replace("\r", "\n").strip("\ufeff\x1a")
    stream = io.BytesIO(text.encode())
    lines = [line.decode() for line in itertools.islice(stream, 2 * HEAD_ROWS)]
    try:
        separator = find_separator(lines)
        head = split_lines(lines, separator)
        layout = find_layout(head)
        width = max([len(layout.names), *map(len, head[layout.start :]), 1])
        check_shape(text.count("\n") - layout.start, width, str(path))
        _check_widths(head, layout, path)
        # With decimal commas about, '1.250' may be a thousand, so leave every number to convert_text.
        mark, pattern = ('"', r'"[-+\d.]*\d,\d') if separator == "," else (",", r"\d,\d")
        commas = mark in text and re.search(pattern, text)
        stream.seek(0)
        body = pd.read_csv(
            stream,
            sep=r"\s+" if separator == " " else separator,
            header=None,
            names=range(width),
            index_col=False,
            skiprows=layout.start,
            skipinitialspace=True,
            dtype=str if commas else None,
            keep_default_na=False,
            na_values=[""],
            low_memory=False,
        )
    except (csv.Error, pd.errors.ParserError) as error:
        raise InputError(
            f"{path} cannot be read as a table: {str(error).split('C error: ')[-1].strip()}"
        ) from error
    return _finish(body, layout.names, path, likely_decimal="," if separator == ";" else None)


def _check_widths(head: Sequence[Sequence[str]], layout: Layout, path: Path) -> None:
    """A value beyond the last name means that a row has slipped. pandas checks only the later rows."""
    named = len(layout.names)
    for number, row in enumerate(head[layout.start :], layout.start + 1):
        if named and any(map(str.strip, row[named:])) and not row[0].startswith("#"):
            raise InputError(f"{path} has {named} column names, but {len(row)} values in line {number}.")


def _ends_in_summary(body: pd.DataFrame) -> bool:
    """Whether the last row is named Total or the like. A word that other rows hold too is a category."""
    cells = body[body.iloc[-1].first_valid_index()]
    return bool(_SUMMARY_ROW.fullmatch(str(cells.iloc[-1]).strip())) and (cells == cells.iloc[-1]).sum() == 1


def _finish(
    body: pd.DataFrame, header: Sequence[str], path: Path, likely_decimal: str | None = None
) -> pd.DataFrame:
    """Name the columns, drop what is not data, and convert the cells."""
    body = body.dropna(how="all")
    if body.shape[1] > 1 and body[0].dtype.kind not in "fiubM":  # remarks between or below the rows
        remarks = body[0].astype("string").str.match(r"#\s|```", na=False)
        body = body[~remarks]
    while len(body) and _ends_in_summary(body):
        body = body.iloc[:-1]
    titles: dict[int, str] = {}
    for place in range(body.shape[1]):
        title = " ".join(header[place].splitlines()) if place < len(header) else ""
        if title or body[place].notna().any():
            title = re.sub(f"^'(?={FORMULA_START})", "", title)
            titles[place] = title or f"{'unnamed' if header else 'column'}_{len(titles) + 1}"
    if not titles:
        raise InputError(f"{path} is empty.")
    _check_distinct(list(titles.values()), str(path))
    frame = body[list(titles)].set_axis(list(titles.values()), axis=1).reset_index(drop=True)
    return convert_text(frame, likely_decimal).dropna(how="all").reset_index(drop=True)
