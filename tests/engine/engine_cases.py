"""Random networks, and the comparison with the float64 reference, shared by the engine's tests."""

import itertools

import numpy as np
import torch

from diagcfm.engine import Activation, Network

SILU = Activation("silu")
RELU = Activation("leaky_relu", 0.0)
LEAKY = Activation("leaky_relu", 0.1)


def random_network(sizes, activation=SILU, seed=0):
    """He-scaled weights, so that every layer's signal stays of order 1."""
    rng = np.random.default_rng(seed)
    weights = [rng.normal(0, np.sqrt(2 / a), (b, a)) for a, b in itertools.pairwise(sizes)]
    biases = [rng.normal(0, 0.3, size) for size in sizes[1:]]
    return Network(weights, biases, [activation] * (len(sizes) - 2))


def random_rows(rows, width, seed=1):
    return np.random.default_rng(seed).standard_normal((rows, width), dtype=np.float32)


def exact(value):
    """A network or array in the form that the references take, in float64."""
    if isinstance(value, Network):
        return value.to_torch().double().requires_grad_(False)
    return None if value is None else torch.tensor(value, dtype=torch.float64)


def assert_close(result, expected, scale=None, tolerance=1e-5):
    """The largest error is within `tolerance` of the largest magnitude in `scale`, or else in `expected`."""
    expected = np.asarray(expected)
    assert result.dtype == np.float32
    assert result.shape == expected.shape
    bound = tolerance * np.abs(np.asarray(expected if scale is None else scale)).max(initial=0)
    assert np.abs(result - expected).max(initial=0) <= bound


def assert_moments_close(results, expected):
    assert_close(results[0], expected[0])
    assert_close(np.sqrt(results[1]), expected[1].sqrt(), scale=expected[0])


def relative_rms(result, expected):
    expected = np.asarray(expected)
    return np.sqrt(np.mean((result - expected) ** 2)) / expected.std()
