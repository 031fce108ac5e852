"""Damped Gauss-Newton steps for many stacks, each with its own Jacobian.

The systems are too small for BLAS to pay: its calls cost more than their arithmetic, and its threads fight
with the caller's.
"""

import functools
import math
from collections.abc import Callable

import numpy as np
from diagcfm.kernels.film_compiling import SOURCES, compiled
from diagcfm.kernels.film_lanes import lane_count, lane_view, splat
from diagcfm.kernels.film_table import aligned_empty
from numba.extending import register_jitable

__all__ = ["damped_steps"]

LANES = lane_count(np.float64)
# Four rows of the Gram matrix at once make eight independent sums, which keep two multipliers busy.
TILE = 4
# Keeps the Cholesky factorisation positive where the Jacobian is zero.
SMALLEST_SHIFT = 1e-100


@register_jitable
def _gram(matrix: np.ndarray, size: int, out: np.ndarray) -> None:
    """The upper triangle of matrix.T @ matrix. Both have rows padded with zeros to whole vectors."""
    height, width = matrix.shape
    for i in range(0, size, TILE):
        for j in range(i // LANES * LANES, width, LANES):
            column, target = lane_view(matrix, j, width), lane_view(out, i * width + j, width)
            a = b = c = d = splat(0.0)
            for k in range(height):
                a = a + matrix[k, np.uintp(i)] * column[k]
                b = b + matrix[k, np.uintp(i + 1)] * column[k]
                c = c + matrix[k, np.uintp(i + 2)] * column[k]
                d = d + matrix[k, np.uintp(i + 3)] * column[k]
            target[0], target[1], target[2], target[3] = a, b, c, d


@register_jitable
def _solve(gram: np.ndarray, size: int, shift: float, vector: np.ndarray) -> None:
    """Replace `vector` by (gram + shift I)^-1 vector, and `gram` by its Cholesky factor."""
    width = gram.shape[1]
    for i in range(size):
        scale = 1.0
        for j in range(i // LANES * LANES, width, LANES):
            column = lane_view(gram, j, width)
            even, odd = column[i], splat(0.0)
            for k in range(1, i, 2):
                even = even - gram[np.uintp(k - 1), i] * column[k - 1]
                odd = odd - gram[np.uintp(k), i] * column[k]
            if i % 2:
                even = even - gram[i - 1, i] * column[i - 1]
            column[i] = even + odd
            if j <= i:
                scale = 1 / math.sqrt(max(gram[i, i], 0.0) + shift)
            column[i] = column[i] * scale
        gram[i, i] = scale  # The diagonal holds reciprocals.
        solved = vector[i] = vector[i] * scale
        for j in range(i + 1, size):
            vector[np.uintp(j)] -= solved * gram[i, np.uintp(j)]
    for i in range(size - 1, -1, -1):
        vector[i] = (vector[i] - _dot(gram[i, i + 1 : size], vector[i + 1 :])) * gram[i, i]


@register_jitable(fastmath={"reassoc", "contract"})
def _dot(a: np.ndarray, b: np.ndarray) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@functools.cache
def _kernel() -> Callable:
    sources = SOURCES

    def kernel(
        slopes: np.ndarray,
        scale: np.ndarray,
        residual: np.ndarray,
        at_low: np.ndarray,
        at_high: np.ndarray,
        damping: np.ndarray,
    ) -> np.ndarray:
        _ = sources
        stacks, layers, columns = slopes.shape
        # Solve in whichever space is smaller: (J J' + s I)^-1 over residuals, or (J' J + s I)^-1 over layers.
        over_residuals = columns <= layers
        size, height = min(layers, columns), max(layers, columns)
        width = (size + LANES - 1) // LANES * LANES
        matrix = aligned_empty(height * width, np.float64).reshape(height, width)
        gram = aligned_empty(width * width, np.float64).reshape(width, width)
        matrix[:], gram[:] = 0, 0
        steps, vector, pull = np.empty((stacks, layers)), np.empty(size), np.empty(columns)
        for stack in range(stacks):
            own_scale = scale[stack]
            for column in range(columns):
                pull[column] = -own_scale[column] * residual[stack, column]
            for layer in range(layers):
                row, low, high = slopes[stack, layer], at_low[stack, layer], at_high[stack, layer]
                descent = _dot(row, pull) if low or high or not over_residuals else 0.0
                free = 0.0 if (low and descent <= 0) or (high and descent >= 0) else 1.0
                if over_residuals:
                    for column in range(columns):
                        matrix[layer, column] = free * own_scale[column] * row[column]
                else:
                    vector[layer] = free * descent
                    for column in range(columns):
                        matrix[column, layer] = free * own_scale[column] * row[column]
            _gram(matrix, size, gram)
            total = 0.0
            for i in range(size):
                total += gram[i, i]
                if over_residuals:
                    vector[i] = -residual[stack, i]
            _solve(gram, size, max(damping[stack] * total / size, SMALLEST_SHIFT), vector)
            for layer in range(layers):
                steps[stack, layer] = _dot(vector, matrix[layer]) if over_residuals else vector[layer]
        return steps

    return compiled(kernel)


def damped_steps(
    slopes: np.ndarray,
    scale: np.ndarray,
    residual: np.ndarray,
    at_low: np.ndarray,
    at_high: np.ndarray,
    damping: np.ndarray,
) -> np.ndarray:
    """For each stack, the step x that minimises |J x + residual|^2 + s |x|^2: (stacks, layers).

    J is (slopes * scale).T, from `slopes` (stacks, layers, M) and `scale` (stacks, M). The shift s is
    `damping` (stacks,) times |J|^2 / min(layers, M). `at_low` and `at_high` (stacks, layers) mark the
    layers at a bound; one that descent would push past its bound does not move.
    """
    return _kernel()(slopes, scale, residual, at_low, at_high, damping)
