"""The cells of a file of delimited text, a part at a time."""

import csv
import io
import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, TextIO, TypeVar

import pandas as pd

from diagcfm.errors import InputError
from diagcfm.tables.layout import HEAD_ROWS, Layout, find_layout, find_separator, split_lines
from diagcfm.tables.limits import MAX_COLUMNS, check_limit, rows_in_part

__all__ = ["DelimitedFile"]

Result = TypeVar("Result")

# A table holds too few letters to tell one legacy code page from another.
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_BLOCK = 1 << 20


class DelimitedFile:
    """A file's column `names`, its `width`, its `lines` of data, and its `likely_decimal` mark, if any."""

    def __init__(self, path: Path, encoding: str | None) -> None:
        self._path = path
        self._piped = None if path.is_file() else path.read_bytes()  # a pipe can be read only once
        self._encoding = encoding or self._detect_encoding()
        with self._text() as text:
            lines = [line.lstrip("\ufeff") for line in itertools.islice(text, 2 * HEAD_ROWS)]
            self._separator = find_separator(lines)
            head = split_lines(lines, self._separator)
        layout = find_layout(head)
        self.names, self._start = layout.names, layout.start
        self.width = max([len(layout.names), *map(len, head[layout.start :]), 1])
        self.likely_decimal = "," if self._separator == ";" else None
        check_limit(self.width, MAX_COLUMNS, str(path), "columns")
        _check_widths(head, layout, path)

        self.lines, commas = -layout.start, False
        pattern = re.compile(r'"[-+\d.]*\d,\d' if self._separator == "," else r",(?<=\d,)\d")
        with self._text() as text:
            while block := text.read(_BLOCK) + text.readline():
                self.lines += block.count("\n")
                commas = commas or bool(pattern.search(block))
        # With decimal commas about, '1.250' may be a thousand, so leave every number as text.
        self._types: dict[int, Any] = dict.fromkeys(range(self.width), "str") if commas else {}

    def settle(self, consume: Callable[[Iterator[pd.DataFrame]], Result]) -> Result:
        """`consume(self.parts())`, done again with one type for any column whose parts disagreed."""
        kinds = defaultdict(set)

        def watched() -> Iterator[pd.DataFrame]:
            for part in self.parts():
                for place, dtype in part.dtypes.items():
                    kinds[place].add(dtype.name)
                yield part

        result = consume(watched())
        mixed = {
            place: "float64" if found == {"int64", "float64"} else "str"
            for place, found in kinds.items()
            if len(found) > 1
        }
        if not mixed:
            return result
        del result
        self._types |= mixed
        return consume(self.parts())

    def parts(self) -> Iterator[pd.DataFrame]:
        """The rows below the header, with numbered columns. There is always at least one part."""
        with self._text() as text:
            yield from pd.read_csv(
                text,
                sep=r"\s+" if self._separator == " " else self._separator,
                header=None,
                names=range(self.width),
                index_col=False,
                skiprows=self._start,
                skipinitialspace=True,
                dtype=self._types or None,
                keep_default_na=False,
                na_values=["", "\x1a"],  # DOS ended files with that character
                low_memory=False,
                chunksize=rows_in_part(self.width),
            )

    def _bytes(self) -> BinaryIO:
        return self._path.open("rb") if self._piped is None else io.BytesIO(self._piped)

    @contextmanager
    def _text(self) -> Iterator[TextIO]:
        try:
            with self._bytes() as raw:
                yield io.TextIOWrapper(raw, self._encoding)
        except (UnicodeError, LookupError) as error:
            raise InputError(
                f"{self._path} cannot be read as {self._encoding} text: {error}. Save it as UTF-8."
            ) from error
        except (csv.Error, pd.errors.ParserError, OSError) as error:
            cause = str(error).split("C error: ")[-1].strip()
            if "read(nbytes) on source failed" in cause:  # how pandas reports Ctrl-C
                raise KeyboardInterrupt from None
            raise InputError(f"{self._path} cannot be read as a table: {cause}") from error

    def _detect_encoding(self) -> str:
        """From the first stretch that is not plain ASCII, however far into the file."""
        import chardet

        with self._bytes() as raw:
            first = raw.read(_BLOCK)
            blocks = itertools.chain([first], iter(lambda: raw.read(_BLOCK), b""))
            sample = next((block for block in blocks if not block.isascii()), first) + raw.read(_BLOCK)
        encoding = chardet.detect(sample, max_bytes=len(sample) + 1, include_encodings=_ENCODINGS)["encoding"]
        if encoding is None:
            raise InputError(f"{self._path} is not text. Name a workbook .xlsx, and a Parquet file .parquet.")
        return encoding


def _check_widths(head: Sequence[Sequence[str]], layout: Layout, path: Path) -> None:
    """A value beyond the last name means that a row has slipped. pandas checks only the later rows."""
    named = len(layout.names)
    for number, row in enumerate(head[layout.start :], layout.start + 1):
        if named and any(map(str.strip, row[named:])) and not row[0].startswith("#"):
            raise InputError(f"{path} has {named} column names, but {len(row)} values in line {number}.")
