"""Sampling a spec's bands, and judging stacks against them."""

import math
from collections import defaultdict

import numpy as np

from diagcfm.engine.threads import map_tasks
from diagcfm.errors import InputError
from diagcfm.optics.coating_spec import CoatingSpec
from diagcfm.optics.inputs import THICKEST_NM
from diagcfm.optics.objective import Objective, Probe, Residuals
from diagcfm.optics.search import MOST_SLOPES

__all__ = ["CHECKING", "POLISHING", "SEARCHING", "Samples", "perturbed", "wavelengths"]

# Wavelengths sampled for each interference fringe of the thickest stack that the bounds allow.
SEARCHING, POLISHING, CHECKING = 2, 6, 12
# A band is sampled as if it held at least this many fringes.
FEWEST_FRINGES = 4
MOST_POINTS = 200_000
VALUES_PER_TASK = 2**19


def _point_count(spec: CoatingSpec, span_nm: tuple[float, float], per_fringe: int) -> int:
    first, last = span_nm
    optical_nm = spec.bounds.high @ spec.index(np.linspace(first, last, 9)).real.max(axis=1)
    fringes = 2 * optical_nm * (1 / first - 1 / last)
    return math.ceil(per_fringe * (fringes + FEWEST_FRINGES)) if last > first else 1


def wavelengths(spec: CoatingSpec, span_nm: tuple[float, float], per_fringe: int) -> np.ndarray:
    """Increasing wavelengths over the span, even in frequency as fringes are."""
    points = min(_point_count(spec, span_nm, per_fringe), MOST_POINTS)
    grid = 1 / np.linspace(1 / span_nm[0], 1 / span_nm[1], points)
    if per_fringe == CHECKING:  # A material's absorption line may be narrower than a fringe.
        grid = np.concatenate(
            [grid, *(each.knots_nm for each in (*spec.materials, spec.ambient, spec.substrate))]
        )
    return np.unique(grid.clip(*span_nm))


def _check_size(spec: CoatingSpec, points: int) -> None:
    most = min(MOST_POINTS, MOST_SLOPES // len(spec.layers))
    if points > most:
        raise InputError(
            f"Following every fringe of these bands takes at least {points:,} wavelengths and angles, "
            f"and the limit at {len(spec.layers)} layers is {most:,}. "
            "Lower the greatest thickness, or use fewer angles."
        )


def _squares(values: np.ndarray, weight: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij,j->i", values, values, weight)


class Samples:
    """A spec's bands at a finite set of wavelengths and angles.

    A value's strain is its distance from its band's ideal, as a share of the way to the limit on that side:
    the spec holds where every strain is within -1 to 1.
    """

    def __init__(self, spec: CoatingSpec, per_fringe: int) -> None:
        self.spec = spec
        _check_size(
            spec,
            sum(
                len(band.angles_deg) * _point_count(spec, band.wavelength_nm, per_fringe)
                for band in spec.bands
            ),
        )
        groups = defaultdict(list)  # Bands of one quantity and polarization share a kernel call.
        for band in spec.bands:
            grid = wavelengths(spec, band.wavelength_nm, per_fringe)
            weight = band.weight / (
                len(grid) * len(band.angles_deg) * sum(other.weight for other in spec.bands)
            )
            for angle in band.angles_deg:
                columns = np.broadcast_arrays(grid, angle, band.ideal, weight, *band.allowances)
                groups[band.quantity, band.polarization if angle else "s"].append(np.stack(columns))
        tables = {key: np.hstack(parts) for key, parts in groups.items()}
        _, _, ideal, weight, self._below, self._above = np.hstack(list(tables.values()))
        _check_size(spec, len(ideal))
        probes = [
            Probe(spec.film(table[0], table[1], light), quantity)
            for (quantity, light), table in tables.items()
        ]
        self.objective = Objective(probes, ideal, weight)

    def _per_allowance(self, values: np.ndarray) -> np.ndarray:
        return np.where(values < self.objective.ideal, 1 / self._below, 1 / self._above)

    def residuals(self, power: int) -> Residuals:
        """Weighted powers of the strains. The higher the power, the more the worst strain alone counts."""
        scale = np.sqrt(self.objective.weight)

        def residuals(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            rate = self._per_allowance(values)
            strain = (values - self.objective.ideal) * rate
            factor = scale if power == 1 else scale * np.abs(strain) ** (power - 1)
            return factor * strain, power * factor * rate

        return residuals

    def miss_and_error(self, thickness_nm: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The weighted rms of the strain beyond the limits, and of the whole strain: each (stacks,)."""
        values = self.objective.values(thickness_nm)
        strain = np.abs(values - self.objective.ideal) * self._per_allowance(values)
        return tuple(
            np.sqrt(_squares(part, self.objective.weight)) for part in (np.maximum(strain - 1, 0), strain)
        )

    def yields(self, thickness_nm: np.ndarray, trials: int, random: np.random.Generator) -> np.ndarray:
        """The share of each stack's trial copies that meet the spec. Every stack meets the same errors."""
        low, high = self.objective.ideal - self._below, self.objective.ideal + self._above
        noise = random.standard_normal((trials, len(self.spec.layers)))
        batches = np.array_split(noise, min(math.ceil(trials * len(low) / VALUES_PER_TASK), trials))

        def share(stack: np.ndarray) -> float:
            made = (self.objective.values(perturbed(self.spec, stack, batch)) for batch in batches)
            return sum(((values >= low) & (values <= high)).all(axis=1).sum() for values in made) / trials

        return np.fromiter(map_tasks(share, thickness_nm), float)


def perturbed(spec: CoatingSpec, stack: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Copies of a stack with the spec's thickness error, from standard normal `noise` (copies, layers)."""
    return (stack + noise * np.hypot(spec.error_nm, stack * spec.error_percent / 100)).clip(0, THICKEST_NM)
