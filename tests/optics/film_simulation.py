"""Runs the CUDA kernel in Numba's simulator, which must be chosen before Numba is imported."""

import itertools

import numpy as np
from diagcfm.kernels import film_cuda
from numpy.testing import assert_allclose

from diagcfm.optics.film import ONLY_R, R_AND_T, SLOPES_OF_R, SLOPES_OF_T, Film

# Few threads, so that each takes several items and the last round is partial.
film_cuda.THREADS_PER_BLOCK, film_cuda.MOST_BLOCKS, film_cuda.TRACE_NUMBERS = 4, 2, 1
random = np.random.default_rng(0)
wavelength = np.linspace(400, 800, 35)

for precision, k, mode in itertools.product(
    ("float32", "float64"), (0, 0.2), (ONLY_R, R_AND_T, SLOPES_OF_R, SLOPES_OF_T)
):
    film = Film([1.4, 2.3 + k * 1j, 1.4, 1.9], wavelength, 1.0, 1.5 + 0.1j, 35, "p")
    thickness, (table,) = random.uniform(0, 300, (2, 4)).astype(precision), film.tables(precision)
    known = film.respond(thickness, mode)
    found = [np.full(part.size, np.nan, precision) for part in known]
    trace = np.empty(film_cuda.trace_shape(known.reflectance.size, film.layers, mode), precision)
    inputs = thickness.ravel(), table.values, table.rows, table.block_size, 3, film.columns
    film_cuda.launch(precision, table.lossless, mode, 0, *inputs, *found, trace)
    for ours, theirs in zip(found, known, strict=True):
        assert_allclose(
            ours, theirs.ravel(), atol=100 * np.finfo(precision).eps * np.abs(theirs).max(initial=0), rtol=0
        )
    print("agrees")
