"""The table of phases and admittances that the thin-film kernels read: all that no thickness changes."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from diagcfm.kernels import film_physics as layout
from diagcfm.kernels.film_compiling import SOURCES, compiled
from diagcfm.kernels.film_physics import BLOCK, FIRST_MATERIAL, MATERIAL_SIZE
from numba.extending import register_jitable

__all__ = ["Table", "aligned_empty", "build_table", "first_outside"]

CACHE_LINE = 64
# Real coatings have a few materials. Looking further back would make graded stacks quadratic.
MATERIALS_COMPARED = 8
# At its critical angle a layer's n cos(theta) is 0. Any value this small gives the same matrix to rounding.
SMALLEST_NORMAL_INDEX = 1e-10
# The lossless path adds u to w, which costs digits in proportion to Y or Z. Past this the general one runs.
LOSSLESS_ADMITTANCE = 32
# The fields may grow or shrink by this share of the exponent's range, so that their squares still fit.
EXPONENT_SHARE = 0.42


class Table(NamedTuple):
    precision: str  # "float32" or "float64"
    values: np.ndarray  # (blocks, entries, BLOCK), flattened; the last wavelength fills the last block
    rows: np.ndarray  # (layers,): where each layer's entries start in a block
    block_size: int
    interval: int
    lossless: bool  # no layer absorbs, or is near or beyond its critical angle


@compiled
def first_outside(values: np.ndarray, low: float, high: float) -> int:
    """The first value with a negative part, or a magnitude that is NaN or outside the limits; else -1."""
    for i, value in enumerate(values.flat):
        square = value.real**2 + value.imag**2
        if not (value.real >= 0 and value.imag >= 0 and low * low <= square <= high * high):
            return i
    return -1


@register_jitable
def aligned_empty(size: int, real: Any) -> np.ndarray:
    """An array that starts on a cache line, so that no vector load or store spans two."""
    spare = np.empty(size + CACHE_LINE, real)
    start = -np.intp(spare.ctypes.data) % CACHE_LINE // spare.itemsize
    return spare[start : start + size]


@register_jitable
def _at(values: np.ndarray, column: int) -> complex:
    """Broadcasts a single value, and repeats the last one into the padding."""
    return values[min(column, len(values) - 1)]


@register_jitable
def _same(index: np.ndarray, layer: int, other: int) -> bool:
    for column in range(index.shape[1]):  # noqa: SIM110 (Numba has no generator expressions)
        if index[layer, column] != index[other, column]:
            return False
    return True


@register_jitable
def _materials(index: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each layer's row in a block, and the first layer of each distinct material."""
    rows, examples, count = np.empty(len(index), np.uint32), np.empty(len(index), np.intp), 0
    for layer in range(len(index)):
        material = count
        for known in range(max(count - MATERIALS_COMPARED, 0), count):
            if _same(index, layer, examples[known]):
                material = known
                break
        if material == count:
            examples[count] = layer
            count += 1
        rows[layer] = FIRST_MATERIAL + material * MATERIAL_SIZE
    return rows, examples[:count]


@register_jitable
def _normal_index(n: complex, along: float, ambient: float, normal: float) -> complex:
    """n cos(theta) of the wave that decays away from the ambient, whose own is `normal`."""
    if along == 0:
        return n
    if along < normal:
        real = (n.real - along) * (n.real + along)
    else:  # Near grazing incidence the sine has lost the digits that the cosine still has.
        real = (n.real - ambient) * (n.real + ambient) + normal * normal
    real, imag = real - n.imag**2, abs(2 * n.real * n.imag)
    # The root, by parts: the library's guards against overflow are slow, and the inputs are bounded.
    larger = math.sqrt((math.sqrt(real * real + imag * imag) + abs(real)) / 2)
    smaller = imag / (2 * larger) if larger else 0.0
    return complex(larger, smaller) if real >= 0 else complex(smaller, larger)


@register_jitable
def _inverse(value: complex) -> complex:
    scale = 1 / (value.real**2 + value.imag**2)
    return complex(value.real * scale, -value.imag * scale)


@functools.cache
def _builder(precision: str) -> Callable:
    real, sources = np.dtype(precision).type, SOURCES
    spare_bits = EXPONENT_SHARE * np.finfo(precision).maxexp

    def build(
        index: np.ndarray,
        wavelength: np.ndarray,
        ambient: np.ndarray,
        substrate: np.ndarray,
        angle: np.ndarray,
        p_polarized: bool,
    ) -> tuple:
        _ = sources
        rows, examples = _materials(index)
        block_size = FIRST_MATERIAL + len(examples) * MATERIAL_SIZE
        blocks = (len(wavelength) + BLOCK - 1) // BLOCK
        values = aligned_empty(blocks * block_size, real)
        lossless, largest = True, 1.0
        sine = cosine = 0.0
        for column in range(blocks * BLOCK):
            start = column // BLOCK * block_size + column % BLOCK
            if column < len(angle):
                sine, cosine = math.sin(math.radians(angle[column])), math.cos(math.radians(angle[column]))
            n0, n, per_nm = _at(ambient, column).real, _at(substrate, column), 2 / _at(wavelength, column)
            along, normal = n0 * sine, n0 * cosine
            # In p light u is the magnetic field, so that nothing is divided by cos(theta).
            y = _normal_index(n, along, n0, normal) * (_inverse(n * n) if p_polarized else 1)
            values[start + layout.AMBIENT] = cosine / n0 if p_polarized else normal
            values[start + layout.SUBSTRATE_RE] = max(y.real, 0)
            values[start + layout.SUBSTRATE_IM] = y.imag
            for layer in examples:
                n = index[layer, min(column, index.shape[1] - 1)]
                q = _normal_index(n, along, n0, normal)
                if q.real + q.imag < SMALLEST_NORMAL_INDEX:
                    q = complex(SMALLEST_NORMAL_INDEX)
                y = q * _inverse(n * n) if p_polarized else q
                z, row = _inverse(y), start + rows[layer]
                values[row + layout.PHASE] = per_nm * q.real
                values[row + layout.DECAY] = per_nm * q.imag * (2 * math.pi / math.log(2))
                values[row + layout.Y_RE], values[row + layout.Y_IM] = y.real, y.imag
                values[row + layout.Z_RE], values[row + layout.Z_IM] = z.real, z.imag
                lossless &= q.imag == 0 and y.imag == 0
                largest = max(largest, abs(y.real) + abs(y.imag), abs(z.real) + abs(z.imag))
        lossless &= largest <= LOSSLESS_ADMITTANCE
        # A layer changes the fields by at most its Y or Z, times the factor left in its cosine and sine.
        bits_per_layer = math.log2(largest) + (1 if lossless else 2)
        return values, rows, block_size, max(int(spare_bits / bits_per_layer), 1), lossless

    return compiled(build)


def build_table(
    index: np.ndarray,
    wavelength_nm: np.ndarray,
    ambient: np.ndarray,
    substrate: np.ndarray,
    angle_deg: np.ndarray,
    p_polarized: bool,
    precision: str,
) -> Table:
    """The table for checked inputs: `index` is (layers, 1 or W), and the others are (1 or W,)."""
    build = _builder(precision)
    return Table(precision, *build(index, wavelength_nm, ambient, substrate, angle_deg, p_polarized))
