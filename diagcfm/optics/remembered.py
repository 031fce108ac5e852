"""The last few films that were asked for. An optimizer changes only the thicknesses from call to call."""

import functools
from typing import Any

import numpy as np

from diagcfm.optics.film import Film

__all__ = ["film_for"]

FILMS_KEPT = 4
# Layers times wavelengths. A film of this size holds at most about 30 MB of tables.
LARGEST_KEPT = 2**17
_PLAIN = (float, str, int, complex)


def film_for(index: Any, wavelength_nm: Any, *options: Any) -> Film:
    """`Film(index, wavelength_nm, *options)`, made only once while those keep their values."""
    arguments, key = (index, wavelength_nm, *options), []
    arrays = type(index) is type(wavelength_nm) is np.ndarray and index.ndim
    if not arrays or len(index) * wavelength_nm.size > LARGEST_KEPT:
        return Film(*arguments)
    for value in arguments:
        if type(value) in _PLAIN:
            key.append(value)
        elif type(value) is np.ndarray and value.dtype.kind in "iufc":
            key.append((value.dtype, value.shape, value.tobytes()))
        else:
            return Film(*arguments)
    return _film_of(*key)


@functools.lru_cache(FILMS_KEPT, typed=True)
def _film_of(*key: Any) -> Film:
    """It is made from copies, as the caller may change the arrays."""
    arguments: list[Any] = [
        np.frombuffer(each[2], each[0]).reshape(each[1]).copy() if type(each) is tuple else each
        for each in key
    ]
    return Film(*arguments)
