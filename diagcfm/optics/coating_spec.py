"""What a coating must do, and what it may be made of."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from diagcfm.optics.film import Film
from diagcfm.optics.materials import Material
from diagcfm.optics.refining import Bounds

__all__ = ["Band", "CoatingSpec"]


@dataclass(frozen=True)
class Band:
    """R or T must stay from `low` to `high` over a range of wavelengths, at each angle."""

    quantity: str
    wavelength_nm: tuple[float, float]
    angles_deg: tuple[float, ...]
    polarization: str
    low: float
    high: float
    target: float | None
    weight: float

    @property
    def ideal(self) -> float:
        """The target, or else the value that is safest from the limits."""
        if self.target is not None:
            return self.target
        return 0.0 if self.low == 0 else 1.0 if self.high == 1 else (self.low + self.high) / 2

    @property
    def allowances(self) -> tuple[float, float]:
        """How far a value may lie below and above the ideal. A side with no room copies the other."""
        below, above = self.ideal - self.low, self.high - self.ideal
        return below or above, above or below

    @property
    def requirement(self) -> str:
        """The limits in words, such as 'R <= 0.005'."""
        if self.low == 0:
            return f"{self.quantity} <= {self.high:.10g}"
        if self.high == 1:
            return f"{self.quantity} >= {self.low:.10g}"
        return f"{self.low:.10g} <= {self.quantity} <= {self.high:.10g}"

    @property
    def place(self) -> str:
        """The wavelengths and lighting in words."""
        span = " to ".join(f"{edge:g}" for edge in dict.fromkeys(self.wavelength_nm))
        angles = ", ".join(f"{angle:g}" for angle in self.angles_deg)
        return f"{span} nm at {angles} deg" + (f", {self.polarization}" if any(self.angles_deg) else "")


@dataclass(frozen=True)
class CoatingSpec:
    """A checked specification. `layers` holds each layer's material, outermost first."""

    layers: tuple[Material, ...]
    ambient: Material
    substrate: Material
    bounds: Bounds
    bands: tuple[Band, ...]
    error_nm: float  # The standard deviation of each layer's thickness is the root of the summed squares
    error_percent: float  # of these two.
    files: tuple[Path, ...]  # all that were read

    @property
    def materials(self) -> list[Material]:
        """Each material of the layers, once."""
        return list({material.name: material for material in self.layers}.values())

    def index(self, wavelength_nm: np.ndarray) -> np.ndarray:
        """(layers, W)."""
        by_name = {material.name: material.index(wavelength_nm) for material in self.materials}
        return np.stack([by_name[material.name] for material in self.layers])

    def film(self, wavelength_nm: np.ndarray, angle_deg: float | np.ndarray, polarization: str) -> Film:
        """The coating under this light."""
        media = self.ambient.index(wavelength_nm), self.substrate.index(wavelength_nm)
        return Film(self.index(wavelength_nm), wavelength_nm, *media, angle_deg, polarization)

    @property
    def error_text(self) -> str:
        """The thickness error in words."""
        parts = [f"{self.error_nm:g} nm"] * bool(self.error_nm) + [f"{self.error_percent:g}%"] * bool(
            self.error_percent
        )
        return " and ".join(parts) or "0 nm"
