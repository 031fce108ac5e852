"""What a search minimises: sampled values of R or T, and residuals made from them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from diagcfm.optics.film import ONLY_R, R_AND_T, SLOPES_OF_R, SLOPES_OF_T, Film

__all__ = ["Objective", "Probe", "Residuals", "joined"]

# From values (stacks, M) to the residuals and their derivatives by the values, both (stacks, M).
Residuals = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]

# Keeps the slope of the fourth root finite at a perfect mirror.
DARKEST = 1e-6


class Probe(NamedTuple):
    """One quantity, at the wavelengths and angles of a film."""

    film: Film
    quantity: str  # "R" or "T"

    def values(self, thickness_nm: Any) -> Any:
        """(..., W)."""
        if self.quantity == "R":
            return self.film.respond(thickness_nm, ONLY_R).reflectance
        return self.film.respond(thickness_nm, R_AND_T).transmittance

    def values_and_slopes(self, thickness_nm: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(..., W) and (..., layers, W)."""
        if self.quantity == "T" and self.film.index.imag.any():
            return self.film.respond(thickness_nm, SLOPES_OF_T)[1:]
        reflectance, _, slopes = self.film.respond(thickness_nm, SLOPES_OF_R)
        if self.quantity == "R":
            return reflectance, slopes
        return 1 - reflectance, np.negative(slopes, out=slopes)  # Nothing absorbs, and R's pass is cheaper.


def joined(parts: Sequence[np.ndarray]) -> np.ndarray:
    """The parts side by side along their last axis, without copying a lone one."""
    return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=-1)


@dataclass(frozen=True)
class Objective:
    """M values, those of each probe in turn, with the ideal and the weight of each."""

    probes: Sequence[Probe]
    ideal: np.ndarray  # (M,)
    weight: np.ndarray  # (M,)

    def values(self, thickness_nm: np.ndarray) -> np.ndarray:
        """(stacks, M)."""
        return joined([probe.values(thickness_nm) for probe in self.probes])

    def values_and_slopes(self, thickness_nm: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(stacks, M) and (stacks, layers, M)."""
        values, slopes = zip(*(probe.values_and_slopes(thickness_nm) for probe in self.probes), strict=True)
        return joined(values), joined(slopes)

    def _light(self) -> tuple[np.ndarray, np.ndarray]:
        """Offset and sign that turn each value into the light which is not reflected."""
        is_r = joined([np.full(probe.film.columns, probe.quantity == "R") for probe in self.probes])
        return is_r + DARKEST, np.where(is_r, -1.0, 1.0)

    def coarse_residuals(self) -> Residuals:
        """Differences in the fourth root of the light that gets through.

        In a stop band R hardly depends on anything, so plain differences give no hint of how to open it.
        """
        offset, sign = self._light()
        ideal, scale = (offset + sign * self.ideal) ** 0.25, np.sqrt(self.weight)

        def residuals(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            light = offset + sign * values
            root = np.sqrt(np.sqrt(light))
            return (root - ideal) * scale, root / light * (0.25 * sign * scale)

        return residuals

    def screening_cost(self, convert: Callable[[np.ndarray], Any]) -> Callable[[Any], Any]:
        """The summed squares of `coarse_residuals`, for the kind of float32 array that `convert` makes."""
        offset, sign = self._light()
        columns = np.stack([offset, sign, (offset + sign * self.ideal) ** 0.25, self.weight]).astype(
            np.float32
        )
        edges = np.cumsum([probe.film.columns for probe in self.probes])[:-1]
        parts = [convert(np.ascontiguousarray(part)) for part in np.split(columns, edges, axis=1)]

        def cost(thickness_nm: Any) -> Any:
            return sum(
                ((((offset + sign * probe.values(thickness_nm)) ** 0.5) ** 0.5 - ideal) ** 2 * weight).sum(-1)
                for probe, (offset, sign, ideal, weight) in zip(self.probes, parts, strict=True)
            )

        return cost
