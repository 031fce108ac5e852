"""Stacks whose reflectance matches a target spectrum."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from diagcfm.errors import InputError
from diagcfm.optics.film import Film
from diagcfm.optics.inputs import THICKEST_NM, numbers, per_wavelength
from diagcfm.optics.objective import Objective, Probe
from diagcfm.optics.refining import Bounds
from diagcfm.optics.search import MOST_LAYERS, MOST_SLOPES, checked_settings, search

__all__ = ["Matches", "design"]

# A mean squared error at which the search ends early: R is then within a millionth, in rms.
EXACT = 1e-12
# A spectrum computed in float32 may leave [0, 1] by this much.
ROUNDING = 1e-6


class Matches(NamedTuple):
    """Distinct stacks, best first."""

    thickness_nm: np.ndarray  # (n, layers)
    error: np.ndarray  # (n,): the mean squared error against the target


def _checked_target(target: Any, film: Film) -> np.ndarray:
    values = np.broadcast_to(per_wavelength(target, "target", film.columns, np.float64), film.columns)
    outside = ~((values >= -ROUNDING) & (values <= 1 + ROUNDING))
    if outside.any():
        bad = outside.argmax()
        raise InputError(
            f"target is {values[bad]:g} at {film.wavelength_nm[bad]:g} nm; a reflectance is from 0 to 1."
        )
    return values


def checked_bounds(bounds_nm: Any, layers: int) -> Bounds:
    limits = numbers(bounds_nm, "bounds_nm").astype(np.float64)
    if limits.shape not in ((2,), (layers, 2)):
        raise InputError(
            f"bounds_nm has shape {limits.shape}; give (low, high), or that for each of {layers} layers."
        )
    low, high = np.broadcast_to(limits, (layers, 2)).T.copy()
    wrong = ~((low >= 0) & (low <= high) & (high <= THICKEST_NM))
    if wrong.any():
        bad = wrong.argmax()
        raise InputError(
            f"bounds_nm is ({low[bad]:g}, {high[bad]:g}) for layer {bad}; "
            f"it needs 0 <= low <= high <= {THICKEST_NM:g}."
        )
    return Bounds(low, high)


def _sampler(flow: Any, target: np.ndarray, layers: int) -> Callable[[np.random.Generator, int], np.ndarray]:
    import pandas as pd

    if not all(hasattr(flow, name) for name in ("sample", "labels", "designs")):
        raise InputError(f"flow must be a model from diagcfm.fit or diagcfm.load, not {type(flow).__name__}.")
    labels, designs = list(flow.labels), list(flow.designs)
    if (len(designs), len(labels)) != (layers, len(target)):
        raise InputError(
            f"flow has {len(designs)} design variables and {len(labels)} labels, but the film has "
            f"{layers} layers and {len(target)} wavelengths. "
            "Fit it on thicknesses in nm and reflectances, each in order."
        )

    def sample(random: np.random.Generator, count: int) -> np.ndarray:
        targets = pd.DataFrame(np.tile(target, (count, 1)), columns=labels)
        return flow.sample(targets, seed=int(random.integers(2**31)))[designs].to_numpy(np.float32)

    return sample


def design(
    target: Any,
    index: Any,
    wavelength_nm: Any,
    *,
    bounds_nm: Any = (10, 300),
    n: int = 1,
    seed: int | None = 0,
    effort: float = 1.0,
    flow: Any = None,
    device: Any = "auto",
    ambient: Any = 1.0,
    substrate: Any = 1.5,
    angle_deg: Any = 0.0,
    polarization: str = "s",
) -> Matches:
    """The `n` distinct stacks found whose reflectance is closest to `target`, in mean squared error.

    Candidates are screened in float32, and the best are refined by Levenberg-Marquardt on exact Jacobians in
    float64. Fewer than `n` come back only if the search meets no more that differ.

    Args:
        target: The wanted R, from 0 to 1: a number, or (W,).
        bounds_nm: The least and greatest thickness: (2,), or (layers, 2). Equal bounds fix a layer.
        effort: Multiplies the work of the search.
        flow: A model from `diagcfm.fit` whose design variables are the thicknesses and whose labels are R at
            these wavelengths. Its samples replace the uniformly random candidates.
        device: Where candidates are screened: "auto", "cpu", "cuda" or "cuda:N".

    The other arguments are those of `spectrum`.
    """
    film = Film(index, wavelength_nm, ambient, substrate, angle_deg, polarization)
    if not 1 <= film.layers <= MOST_LAYERS or film.layers * film.columns > MOST_SLOPES:
        raise InputError(
            f"design takes 1 to {MOST_LAYERS:,} layers and up to {MOST_SLOPES:,} layers times wavelengths; "
            f"this film has {film.layers:,} layers and {film.columns:,} wavelengths."
        )
    wanted, bounds = _checked_target(target, film), checked_bounds(bounds_nm, film.layers)
    settings = checked_settings(n, seed, effort, device)
    found = search(
        Objective([Probe(film, "R")], wanted.clip(0, 1), np.ones(film.columns)),
        lambda values: (values - wanted, np.ones_like(values)),
        bounds,
        settings,
        EXACT * film.columns,
        None if flow is None else _sampler(flow, wanted, film.layers),
    )
    return Matches(found.thickness_nm, found.cost / film.columns)
