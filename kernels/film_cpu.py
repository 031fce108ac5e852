"""The thin-film CPU kernels: the shared physics with wavelengths, or else stacks, on the vector lanes."""

import functools
from collections.abc import Callable

import numpy as np
from diagcfm.kernels.film_compiling import SOURCES, compiled
from diagcfm.kernels.film_lanes import lane_count, lane_view, splat
from diagcfm.kernels.film_physics import BLOCK, ONLY_R, PRECISIONS, SLOPES_OF_R, TRACE_PER_LAYER, respond
from diagcfm.kernels.film_table import aligned_empty
from numba.extending import register_jitable

__all__ = ["film_kernel"]


@register_jitable
def _count_outside(values: np.ndarray, high: float) -> int:
    inside = 0
    for i in range(len(values)):
        inside += (values[i] >= 0) & (values[i] <= high)
    return len(values) - inside


@register_jitable
def _deliver(
    scratch: np.ndarray, source: int, out: np.ndarray, start: int, step: int, count: int, lanes: int
) -> None:
    """Copy the first `count` lanes at scratch[source] to out[start::step]."""
    if step == 1 and count == lanes:
        lane_view(out, start, 1)[0] = lane_view(scratch, source, 1)[0]
    else:
        for lane in range(count):
            out[np.uintp(start + lane * step)] = scratch[np.uintp(source + lane)]


@functools.cache
def film_kernel(precision: str, lossless: bool, mode: int, across_stacks: bool) -> Callable:
    """The kernel for these choices, compiled on its first call.

    It takes flat arrays: thicknesses (stacks, layers), R and T (stacks, W), slopes (stacks, layers, W). It
    fills stacks `start` to `stop` and returns how many of their thicknesses lie outside [0, `thickest`].
    """
    real, constants, sources = np.dtype(precision).type, PRECISIONS[precision], SOURCES
    lanes = lane_count(real)
    stack_step, column_step = (lanes, 1) if across_stacks else (1, lanes)

    def kernel(
        thickness: np.ndarray,
        thickest: float,
        table: np.ndarray,
        rows: np.ndarray,
        block_size: int,
        interval: int,
        columns: int,
        reflectance: np.ndarray,
        transmittance: np.ndarray,
        slopes: np.ndarray,
        start: int,
        stop: int,
    ) -> int:
        _ = sources
        layers = len(rows)
        # Scratch holds R and T, then the trace, then the transposed thicknesses.
        trace_at = 2 * lanes
        tile_at = trace_at + (TRACE_PER_LAYER * layers * lanes if mode >= SLOPES_OF_R else 0)
        scratch = aligned_empty(tile_at + (layers * lanes if across_stacks else 0), real)
        results, trace, one = (
            lane_view(scratch, 0, lanes),
            lane_view(scratch, trace_at, lanes),
            splat(real(1)),
        )
        outside = 0
        for stack in range(start, stop, stack_step):
            stacks = min(stack_step, stop - stack)
            own = thickness[stack * layers : (stack + stacks) * layers]
            outside += _count_outside(own, real(thickest))
            if across_stacks:
                for lane in range(lanes):
                    first = min(lane, stacks - 1) * layers
                    for layer in range(layers):
                        scratch[np.uintp(tile_at + layer * lanes + lane)] = own[np.uintp(first + layer)]
            for column in range(0, columns, column_step):
                entry = column // BLOCK * block_size + column % BLOCK
                if across_stacks:
                    r, t = respond(
                        lane_view(scratch, tile_at, lanes),
                        table[entry:],
                        rows,
                        interval,
                        lossless,
                        mode,
                        trace,
                        one,
                        constants,
                    )
                    count, step = stacks, columns
                else:
                    r, t = respond(
                        own, lane_view(table, entry, 1), rows, interval, lossless, mode, trace, one, constants
                    )
                    count, step = min(lanes, columns - column), 1
                results[0] = r
                _deliver(scratch, 0, reflectance, stack * columns + column, step, count, lanes)
                if mode != ONLY_R and mode != SLOPES_OF_R:
                    results[1] = t
                    _deliver(scratch, lanes, transmittance, stack * columns + column, step, count, lanes)
                if mode >= SLOPES_OF_R:
                    for layer in range(layers):
                        source = trace_at + TRACE_PER_LAYER * layer * lanes
                        target = (stack * layers + layer) * columns + column
                        _deliver(
                            scratch,
                            source,
                            slopes,
                            target,
                            step * layers if across_stacks else 1,
                            count,
                            lanes,
                        )
        return outside

    return compiled(kernel)
