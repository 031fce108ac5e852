"""Writing tables as CSV, TSV, Parquet and Excel workbooks."""

from pathlib import Path

import pandas as pd

from diagcfm.errors import InputError
from diagcfm.files import PathLike, atomic_write
from diagcfm.tables.cells import NUMBER
from diagcfm.tables.limits import check_limit

__all__ = ["FORMULA_START", "check_table_format", "write_table"]

FORMULA_START = "[=+@\t\r-]"
_SUFFIXES = (".csv", ".tsv", ".parquet", ".xlsx")
_SHEET_ROWS = 1_048_575


def check_table_format(path: PathLike) -> str:
    """The suffix of `path`, if it names a format that can be written."""
    suffix = Path(path).suffix.lower()
    if suffix not in _SUFFIXES:
        raise InputError(
            f"Cannot tell the format of {path}. End its name with one of {', '.join(_SUFFIXES)}."
        )
    return suffix


def write_table(frame: pd.DataFrame, path: PathLike) -> None:
    """Write `frame`, without its index, in the format that the suffix names. Text never becomes a formula."""
    suffix = check_table_format(path)
    with atomic_write(path) as temporary:
        if suffix == ".parquet":
            mixed = [
                name for name in frame.columns if pd.api.types.infer_dtype(frame[name]).startswith("mixed")
            ]
            frame.astype(dict.fromkeys(mixed, "string")).to_parquet(temporary, index=False)
        elif suffix == ".xlsx":
            check_limit(len(frame), _SHEET_ROWS, f"The table for {path}", "rows", "Write CSV or Parquet.")
            _write_workbook(frame, temporary)
        else:
            _guarded(frame).to_csv(temporary, index=False, sep="," if suffix == ".csv" else "\t")


def _write_workbook(frame: pd.DataFrame, path: Path) -> None:
    with pd.ExcelWriter(path, engine="xlsxwriter") as writer:
        sheet = writer.book.add_worksheet("Sheet1")
        # The writer's options for formulas still let '{=...}' through, so take over all text.
        sheet.add_write_handler(str, lambda sheet, *cell: sheet.write_string(*cell) if cell[2] else 0)
        frame.to_excel(writer, index=False, freeze_panes=(1, 0))
        sheet.autofit()


def _guarded(frame: pd.DataFrame) -> pd.DataFrame:
    """Put an apostrophe before text that a spreadsheet would run. `read_table` takes it off again."""

    def guard(cells: pd.Series) -> pd.Series:
        if cells.dtype.kind in "fiubM":
            return cells
        text = cells.astype("string")
        risky = text.str.match(f" *{FORMULA_START}") & ~text.str.fullmatch(NUMBER)
        return text.mask(risky.fillna(False), "'" + text)

    guarded = pd.DataFrame({place: guard(frame.iloc[:, place]) for place in range(frame.shape[1])})
    return guarded.set_axis(guard(pd.Series(frame.columns, dtype=object)).tolist(), axis=1)
