"""The plots of a designed coating: its spectra against the spec, and its layers."""

import itertools
from collections import defaultdict

import numpy as np
from matplotlib.axes import Axes

from diagcfm.optics.bands import CHECKING, perturbed, wavelengths
from diagcfm.optics.coating import Coating
from diagcfm.optics.coating_spec import Band
from diagcfm.optics.objective import Probe
from diagcfm.report.figures import ACCENT, CLOUD, INK, SPEC, WARNING, Plot, plain

__all__ = ["plot_layers", "plot_spectra"]

MOST_PANELS, MOST_CURVES, COPIES_DRAWN = 8, 5, 200
FEWEST_POINTS, MOST_POINTS = 400, 4000
# A panel with a limit this small, beside others that are not, is drawn a second time on a log scale.
FAINT = 0.02
# A lone wavelength is drawn with this share of itself on either side.
SURROUNDINGS = 0.1
LAYER_COLOURS = (ACCENT, CLOUD, WARNING, SPEC, INK, "#cc79a7", "#e69f00", "#56b4e9")

Light = tuple[str, float, str]  # quantity, angle, polarization


def _span(coating: Coating) -> tuple[float, float]:
    """The bands' wavelengths and a little more, as far as the materials' tables go."""
    spec = coating.spec
    edges = [edge for band in spec.bands for edge in band.wavelength_nm]
    extra = 0.05 * (max(edges) - min(edges)) or SURROUNDINGS * edges[0]
    low, high = max(min(edges) - extra, 0.9 * min(edges)), max(edges) + extra
    for material in (*spec.materials, spec.ambient, spec.substrate):
        low, high = max(low, material.span_nm[0]), min(high, material.span_nm[1])
    return low, high


def _draw_limits(axes: Axes, bands: list[Band]) -> None:
    for band in bands:
        edges = band.wavelength_nm
        for limit, beyond in ((band.low, 0.0), (band.high, 1.0)):
            if limit != beyond:
                axes.fill_between(edges, limit, beyond, color=WARNING, alpha=0.12, linewidth=0)
                axes.plot(
                    edges,
                    [limit] * 2,
                    color=WARNING,
                    marker="_" if edges[0] == edges[1] else "",
                    markersize=12,
                )
        if band.target is not None:
            axes.plot(
                edges,
                [band.target] * 2,
                color=SPEC,
                linestyle="--",
                marker="+" if edges[0] == edges[1] else "",
            )


def _draw_spectra(axes: Axes, coating: Coating, light: Light, bands: list[Band], logarithmic: bool) -> None:
    quantity, angle, polarization = light
    spec, span = coating.spec, _span(coating)
    fringes = wavelengths(spec, span, CHECKING)
    grid = np.union1d(fringes[:: len(fringes) // MOST_POINTS + 1], np.linspace(*span, FEWEST_POINTS))
    probe = Probe(spec.film(grid, angle, polarization), quantity)
    best, *others = probe.values(coating.thickness_nm[:MOST_CURVES])
    noise = np.random.default_rng(0).standard_normal((COPIES_DRAWN, len(spec.layers)))
    spread = np.percentile(probe.values(perturbed(spec, coating.thickness_nm[0], noise)), [5, 95], axis=0)

    _draw_limits(axes, bands)
    for curve in others:
        axes.plot(grid, curve, color=CLOUD, linewidth=0.7)
    axes.fill_between(grid, *spread, color=ACCENT, alpha=0.2, linewidth=0)
    axes.plot(grid, best, color=ACCENT, linewidth=1.6)
    inside = np.any(
        [(grid >= band.wavelength_nm[0]) & (grid <= band.wavelength_nm[1]) for band in bands], axis=0
    )
    if logarithmic:
        axes.set(yscale="log", ylim=(min(band.high for band in bands) / 300, 1.3))
    else:
        top = min(1.5 * max(*(band.high for band in bands), best[inside].max(initial=0)), 1)
        bottom = max(1 - 1.5 * (1 - min(*(band.low for band in bands), best[inside].min(initial=1))), 0)
        axes.set_ylim(bottom - 0.02 * (top - bottom), top + 0.02 * (top - bottom))
    axes.set(xlabel="Wavelength (nm)", ylabel=quantity)
    axes.margins(x=0)
    title = f"{quantity} at {angle:g}\N{DEGREE SIGN}" + f", {polarization}" * bool(angle)
    axes.set_title(title + ", log scale" * logarithmic, loc="left", fontsize=10)


def plot_spectra(coating: Coating) -> Plot:
    """The spectra against the spec: a panel for each quantity and lighting, up to eight."""
    lights: dict[Light, list[Band]] = defaultdict(list)
    for band in coating.spec.bands:
        for angle in band.angles_deg:
            lights[band.quantity, angle, band.polarization if angle else "s"].append(band)
    panels = []
    for light, bands in lights.items():
        highs = [band.high for band in bands]
        panels += [(light, bands, False)] + [(light, bands, True)] * (min(highs) <= FAINT < max(highs))
    panels = panels[:MOST_PANELS]
    plot = Plot(height=3.6 * -(-len(panels) // 2))
    for axes, panel in zip(plot.panels(len(panels), columns=2), panels, strict=True):
        _draw_spectra(axes, coating, *panel)
    return plot


def plot_layers(coating: Coating) -> Plot:
    """Each stack's layers to scale, from the ambient to the substrate."""
    stacks, spec = coating.thickness_nm[:MOST_CURVES], coating.spec
    plot = Plot(height=1.2 + 0.4 * len(stacks))
    (axes,) = plot.panels(1)
    starts, ranks = stacks.cumsum(axis=1) - stacks, np.arange(1, len(stacks) + 1)
    bars = []
    for material, colour in zip(spec.materials, itertools.cycle(LAYER_COLOURS), strict=False):
        own = np.array([layer.name == material.name for layer in spec.layers])
        rows = np.repeat(ranks, own.sum())
        bars.append(axes.barh(rows, stacks[:, own].ravel(), 0.7, starts[:, own].ravel(), color=colour))
    axes.set(
        xlabel="Depth below the outer surface (nm)",
        ylabel="Rank",
        yticks=ranks,
        ylim=(len(stacks) + 0.5, 0.5),
    )
    axes.grid(False)
    names = [plain(material.name, 20) for material in spec.materials[: len(LAYER_COLOURS)]]
    axes.legend(bars[: len(names)], names, loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    return plot
