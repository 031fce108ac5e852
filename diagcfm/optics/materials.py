"""Refractive indices: constants, and n,k tables read from files."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from diagcfm.errors import InputError
from diagcfm.tables import read_table
from diagcfm.tables.cells import as_numbers
from diagcfm.tables.names import folded, listing

__all__ = ["LOWEST_UNLABELLED_NM", "UNITS", "Material", "constant_material", "read_material"]

UNITS = {"nm": 1.0, "um": 1e3}
_COLUMNS = {
    "wavelength": r"(wavelength|wl|lambda|λ)\b.*|column 1",
    "n": r"(n|(refractive )?index( n)?)( ?[(\[].*)?|column 2",
    "k": r"(k|κ|kappa|extinction( coefficient)?( k)?)( ?[(\[].*)?|column 3",
}
_UNIT_NAMES = {"nm": r"nm|nanomet(er|re)s?", "um": r"[uμ]m|microns?|micromet(er|re)s?"}
# No table in nanometres starts this low unless it says so.
LOWEST_UNLABELLED_NM = 30
# A table in micrometres ends at 700.0000000000001 nm or just under; either must cover 700.
ROUNDING = 1e-12


class _Curve(NamedTuple):
    wavelength_nm: np.ndarray  # increasing; empty for a constant
    values: np.ndarray


@dataclass(frozen=True)
class Material:
    """n and k, each constant or linear between the rows of a table."""

    name: str
    n: _Curve
    k: _Curve

    def index(self, wavelength_nm: np.ndarray) -> np.ndarray:
        """n + ik at these wavelengths. A table is never extrapolated."""
        return self._at(self.n, "n", wavelength_nm) + 1j * self._at(self.k, "k", wavelength_nm)

    def _at(self, curve: _Curve, part: str, wavelength_nm: np.ndarray) -> np.ndarray:
        if not len(curve.wavelength_nm):
            return np.full(len(wavelength_nm), curve.values[0])
        first, last = curve.wavelength_nm[[0, -1]]
        for extreme in (wavelength_nm.min(), wavelength_nm.max()):
            if not first * (1 - ROUNDING) <= extreme <= last * (1 + ROUNDING):
                raise InputError(
                    f"The wavelength {extreme:g} nm is outside the table of {self.name!r}, "
                    f"which gives {part} from {first:g} to {last:g} nm."
                )
        return np.interp(wavelength_nm, *curve)

    @property
    def span_nm(self) -> tuple[float, float]:
        """The first and last wavelength at which both n and k are known."""
        tables = [curve.wavelength_nm for curve in (self.n, self.k) if len(curve.wavelength_nm)]
        return max((table[0] for table in tables), default=0.0), min(
            (table[-1] for table in tables), default=np.inf
        )

    @property
    def knots_nm(self) -> np.ndarray:
        """The wavelengths at which the index has a corner."""
        return np.union1d(self.n.wavelength_nm, self.k.wavelength_nm)


def _constant(value: float) -> _Curve:
    return _Curve(np.empty(0), np.array([value]))


def constant_material(name: str, n: float, k: float = 0.0) -> Material:
    """A material without dispersion."""
    return Material(name, _constant(n), _constant(k))


def _named_columns(table: pd.DataFrame, path: Path) -> dict[str, pd.Series]:
    found = {}
    for role, pattern in _COLUMNS.items():
        names = [name for name in table.columns if re.fullmatch(pattern, folded(name))]
        if len(names) > 1:
            raise InputError(f"{path} has more than one column for {role}: {listing(names)}.")
        if names:
            found[role] = table[names[0]]
    # A column that is not understood may be k, which must never be dropped silently.
    headless = "column_1" in table.columns
    if not {"wavelength", "n"} <= found.keys() or (
        len(found) < table.shape[1] and (headless or "k" not in found)
    ):
        raise InputError(
            f"{path} has the columns {listing(table.columns)}. An n,k table needs 'wavelength_nm' (or "
            "'wavelength_um') and 'n', and 'k' if the material absorbs."
        )
    return found


def _nm_per_unit(wavelength: pd.Series, unit: str | None, path: Path) -> float:
    words = re.findall(r"\w+", folded(str(wavelength.name)))[1:]
    named = [
        key for key, pattern in _UNIT_NAMES.items() if any(re.fullmatch(pattern, word) for word in words)
    ]
    if unit and named and unit != named[0]:
        raise InputError(f"The spec gives the unit of {path} as {unit}, but its header says {named[0]}.")
    if unit or named:
        return UNITS[unit or named[0]]
    if any(not word.isdecimal() for word in words) or wavelength.min() < LOWEST_UNLABELLED_NM:
        raise InputError(
            f"The unit of the column {wavelength.name!r} in {path} is not clear. Name it 'wavelength_nm' or "
            f'\'wavelength_um\', or give the material as {{ file = "{path.name}", unit = "um" }}.'
        )
    return 1.0


def _curve(wavelength_nm: np.ndarray, values: np.ndarray, part: str, path: Path) -> _Curve:
    given = ~np.isnan(values)
    if not given.any():
        raise InputError(f"{path} has no values of {part}.")
    if not (wavelength_nm[given] > 0).all():
        raise InputError(f"{path} has a value of {part} whose wavelength is missing or not positive.")
    wavelength_nm, values = np.unique(np.stack([wavelength_nm[given], values[given]]), axis=1)
    if (repeated := np.diff(wavelength_nm) == 0).any():
        raise InputError(f"{path} gives two values of {part} at {wavelength_nm[repeated.argmax()]:g} nm.")
    if values.min() < 0:
        raise InputError(
            f"{path} gives {part} = {values.min():g} at {wavelength_nm[values.argmin()]:g} nm. "
            "The index is n + ik with neither part negative, and k > 0 absorbs."
        )
    return _Curve(wavelength_nm, values)


def read_material(name: str, path: Path, unit: str | None = None) -> Material:
    """A material from a table of wavelength, n and, if it absorbs, k. An empty cell is interpolated over."""
    columns = _named_columns(read_table(path), path)
    # refractiveindex.info puts k below n, under a second header.
    header = columns["n"].map(lambda cell: folded(str(cell))) == "k"
    if "k" not in columns and header.any():
        below = header.cummax()
        columns = {
            "wavelength": columns["wavelength"].mask(header),
            "n": columns["n"].mask(below),
            "k": columns["n"].where(below & ~header),
        }
    numbers = {role: as_numbers(cells, f"The file is {path}.") for role, cells in columns.items()}
    wavelength = pd.Series(numbers.pop("wavelength"), name=columns["wavelength"].name)
    wavelength_nm = wavelength.to_numpy() * _nm_per_unit(wavelength, unit, path)
    curves = {part: _curve(wavelength_nm, values, part, path) for part, values in numbers.items()}
    return Material(name, curves["n"], curves.get("k", _constant(0.0)))
