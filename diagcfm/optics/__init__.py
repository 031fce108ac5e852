"""Thin-film optics: spectra, their exact thickness derivatives, and coatings designed with them."""

from typing import TYPE_CHECKING, Any

from diagcfm.optics.matching import Matches, design
from diagcfm.optics.spectra import reflectance, reflectance_jacobian, spectrum

if TYPE_CHECKING:
    from diagcfm.maps.film import forward_map
    from diagcfm.optics.coating import Coating, coat

__all__ = [
    "Coating",
    "Matches",
    "coat",
    "design",
    "forward_map",
    "reflectance",
    "reflectance_jacobian",
    "spectrum",
]


def __getattr__(name: str) -> Any:
    if name in ("Coating", "coat"):  # These alone need pandas.
        from diagcfm.optics import coating

        return getattr(coating, name)
    if name == "forward_map":
        from diagcfm.maps import film

        return film.forward_map
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
