"""Moving stacks to where thickness errors hurt them less."""

from dataclasses import dataclass

import numpy as np

from diagcfm.optics.bands import Samples, perturbed
from diagcfm.optics.coating_spec import CoatingSpec
from diagcfm.optics.objective import Objective, joined
from diagcfm.optics.refining import refine
from diagcfm.optics.search import MOST_SLOPES

__all__ = ["steadied"]

# With only four pairs of copies a stack adapts to those errors, and its yield may fall.
PAIRS = 16
POINTS_PER_FRINGE, POWER, STEPS = 4, 2, 25


@dataclass(frozen=True)
class _Copies(Objective):
    """The values of several faulty copies of a stack, side by side."""

    spec: CoatingSpec
    noise: np.ndarray  # (copies, layers)

    def values(self, thickness_nm: np.ndarray) -> np.ndarray:
        return (
            super()
            .values(perturbed(self.spec, thickness_nm[:, None], self.noise))
            .reshape(-1, len(self.ideal))
        )

    def values_and_slopes(self, thickness_nm: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        values, slopes = super().values_and_slopes(perturbed(self.spec, thickness_nm, self.noise[:, None]))
        return joined(list(values)), joined(list(slopes))


def steadied(spec: CoatingSpec, stacks: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """The stacks, refined on the strains of copies that have the spec's thickness error."""
    samples = Samples(spec, POINTS_PER_FRINGE)
    nominal, of_one_copy = samples.objective, samples.residuals(POWER)
    layers, columns = len(spec.layers), len(nominal.ideal)
    # Opposite errors cancel to first order, so the copies stay centred on the stack.
    noise = random.standard_normal((np.clip(MOST_SLOPES // (2 * layers * columns), 1, PAIRS), layers))
    noise = np.concatenate([noise, -noise])

    def residuals(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        residual, scale = of_one_copy(values.reshape(-1, columns))
        return residual.reshape(values.shape), scale.reshape(values.shape)

    ideal, weight = np.tile(nominal.ideal, len(noise)), np.tile(nominal.weight, len(noise))
    return refine(
        _Copies(nominal.probes, ideal, weight, spec, noise), residuals, spec.bounds, stacks, STEPS
    ).thickness_nm
