"""The thin-film CUDA kernel: the shared physics, with one thread for each stack and wavelength."""

import functools
import importlib
import math
from collections.abc import Callable
from typing import Any

import numpy as np

if not hasattr(np, "row_stack"):  # numba-cuda 0.30 still refers to this alias, which NumPy 2.5 removed.
    np.row_stack = np.vstack  # type: ignore[attr-defined, unused-ignore]  # noqa: NPY201

import numba.cuda
from diagcfm.kernels.film_physics import (
    BLOCK,
    ONLY_R,
    PRECISIONS,
    SLOPES_OF_R,
    TRACE_PER_LAYER,
    Stack,
    nearest_integer,
    power_of_two,
    respond,
)

__all__ = ["cuda", "film_function", "launch", "trace_shape"]

THREADS_PER_BLOCK = 256
MOST_BLOCKS = 2**30
# Derivatives keep a trace for each thread. This many numbers hold enough threads to fill a GPU at 128 layers.
TRACE_NUMBERS = 2**27

# numba-cuda, or its simulator, takes the place of the module that Numba's stubs describe.
cuda: Any = numba.cuda

if not getattr(numba.config, "ENABLE_CUDASIM", False):
    libdevice = importlib.import_module("numba.cuda.libdevice")
    overload = importlib.import_module("numba.cuda.extending").overload

    @overload(nearest_integer, target="cuda")
    def _nearest_integer(x: Any) -> Callable:
        rint = libdevice.rintf if x.bitwidth == 32 else libdevice.rint

        def implementation(x: Any) -> Any:
            return rint(x)

        return implementation

    @overload(power_of_two, target="cuda")
    def _power_of_two(x: Any) -> Callable:
        def implementation(x: Any) -> Any:
            return math.exp2(x)

        return implementation


def film_function(precision: str, lossless: bool, mode: int) -> Callable:
    """The kernel before compiling. Its arrays are flat, as on the CPU, but `trace` has a column a thread."""
    constants, one = PRECISIONS[precision], np.dtype(precision).type(1)

    def kernel(
        thickness: Any,
        table: Any,
        rows: Any,
        block_size: int,
        interval: int,
        columns: int,
        reflectance: Any,
        transmittance: Any,
        slopes: Any,
        trace: Any,
    ) -> None:
        layers, thread = len(rows), cuda.grid(1)
        own_trace = trace[:, thread if mode >= SLOPES_OF_R else 0]
        for item in range(thread, len(reflectance), cuda.gridsize(1)):
            number, column = divmod(item, columns)
            own, entry = thickness[number * layers :], column // BLOCK * block_size + column % BLOCK
            stack = Stack(own, table[entry:], rows, interval, one, constants, lossless, False)
            own_slopes = (
                slopes[number * layers * columns + column :: columns] if mode >= SLOPES_OF_R else slopes
            )
            reflectance[item], t = respond(stack, mode, own_slopes, own_trace)
            if mode != ONLY_R and mode != SLOPES_OF_R:
                transmittance[item] = t

    return kernel


@functools.cache
def _kernel(precision: str, lossless: bool, mode: int) -> Any:
    return cuda.jit(film_function(precision, lossless, mode))


def trace_shape(items: int, layers: int, mode: int) -> tuple[int, int]:
    """The scratch that `launch` needs for this many pairs of a stack and a wavelength."""
    if mode < SLOPES_OF_R:
        return 1, 1
    height = max(TRACE_PER_LAYER * layers, 1)
    blocks = min(math.ceil(items / THREADS_PER_BLOCK), TRACE_NUMBERS // (height * THREADS_PER_BLOCK))
    return height, max(blocks, 1) * THREADS_PER_BLOCK


def launch(precision: str, lossless: bool, mode: int, stream: Any, *arguments: Any) -> None:
    """Run the kernel on its `arguments`, which must hold at least one stack."""
    *_, reflectance, _, _, trace = arguments
    threads = trace.shape[1] if mode >= SLOPES_OF_R else len(reflectance)
    blocks = min(math.ceil(threads / THREADS_PER_BLOCK), MOST_BLOCKS)
    _kernel(precision, lossless, mode)[blocks, THREADS_PER_BLOCK, stream](*arguments)
