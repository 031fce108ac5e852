"""The accuracy of precision="fast", and of float32 on networks and rows that are badly scaled."""

import numpy as np
import pytest
from engine_cases import LEAKY, RELU, SILU, assert_close, exact, random_network, random_rows, relative_rms

from diagcfm.engine import Network, compile_ensemble, compile_flow, compile_network, describe_backend
from diagcfm.reference import flows

pytestmark = pytest.mark.usefixtures("instruction_set")


def tolerance(precision):
    arithmetic = describe_backend().fast_arithmetic
    if precision == "float32" or arithmetic == "float32":
        return 1e-5
    return 1.5e-2 if (precision, arithmetic) == ("fast", "int8") else 2e-3


def error(network, x, precision):
    return relative_rms(compile_network(network, precision)(x), exact(network)(exact(x)))


@pytest.mark.parametrize(
    ("size", "hidden", "activation"),
    [(15, [128] * 4, SILU), (15, [512] * 3, LEAKY), (192, [1024] * 4, LEAKY), (37, [301, 33, 95], RELU)],
)
def test_fast_endpoint(size, hidden, activation):
    network, state = random_network([size + 1, *hidden, size], activation), random_rows(17, size)
    expected = flows.integrate(exact(network), exact(state), steps=10)
    assert relative_rms(compile_flow(network, "fast").integrate(state, steps=10), expected) < tolerance(
        "fast"
    )


@pytest.mark.parametrize("width", [*range(31, 36), 47, 48, 49, 63, 64, 65, 66, 97, 129, 257])
@pytest.mark.parametrize("precision", ["float32", "fast", "fast16"])
def test_widths_that_leave_partial_words_and_vectors(width, precision):
    assert error(random_network([width] * 3), random_rows(23, width), precision) < tolerance(precision)


def test_fast_takes_more_bits_for_a_network_that_amplifies_rounding():
    """The outputs are small differences between two nearly equal halves of the hidden layer."""
    first, last = random_network([8, 64, 5]).weights
    weights = [np.vstack([first, first + 0.02 * random_rows(64, 8)]), np.hstack([last, -last])]
    network = Network.silu(weights, [np.zeros(128), np.zeros(5)])
    assert error(network, random_rows(100, 8), "fast") < 1.5e-2


def test_fast_is_float32_where_nothing_is_faster_and_for_jacobians():
    networks, x = [random_network([40, 64, 64, 3])], random_rows(9, 40)
    fast, plain = compile_ensemble(networks, "fast"), compile_ensemble(networks)
    assert np.array_equal(fast(x)[0], plain(x)[0]) == (describe_backend().fast_arithmetic == "float32")
    np.testing.assert_array_equal(fast.jacobian(x)[2], plain.jacobian(x)[2])


@pytest.mark.parametrize("precision", ["float32", "fast", "fast16"])
class TestScaling:
    @pytest.mark.parametrize("scale", [1e-20, 1e-3, 1e4, 1e20])
    def test_rows_of_any_size_need_no_calibration(self, precision, scale):
        weights = random_network([70, 128, 128, 9]).weights
        network = Network(weights, [np.zeros(len(weight)) for weight in weights], [LEAKY] * 2)
        assert error(network, scale * random_rows(30, 70), precision) < tolerance(precision)

    def test_inputs_and_hidden_units_in_very_different_units(self, precision):
        plain = random_network([70, 128, 128, 9], RELU)
        rng = np.random.default_rng(3)
        units = [*(10 ** rng.uniform(-4, 4, size) for size in (70, 128, 128)), np.ones(9)]
        weights = [weight * units[at + 1][:, None] / units[at] for at, weight in enumerate(plain.weights)]
        network = Network(weights, [bias * units[at + 1] for at, bias in enumerate(plain.biases)], [RELU] * 2)
        assert error(network, random_rows(30, 70) * units[0], precision) < tolerance(precision)

    def test_sums_of_one_sign_do_not_overflow_or_drift(self, precision):
        network = Network.silu([np.ones((4096, 64)), np.ones((64, 4096))], [np.zeros(4096), np.zeros(64)])
        x = np.linspace(0.5, 3, 5, dtype=np.float32)[:, None].repeat(64, axis=1)
        assert error(network, x, precision) < tolerance(precision)

    def test_zero_weights_and_zero_rows_give_the_bias(self, precision):
        weights, biases = random_network([64, 64, 64]).weights, [np.zeros(64), np.arange(64)]
        zero_rows = compile_network(Network.silu(weights, biases), precision)(np.zeros((2, 64)))
        zero_weights = compile_network(Network.silu([weights[0], 0 * weights[1]], biases), precision)
        np.testing.assert_allclose(zero_rows, [biases[1]] * 2, atol=1e-30)
        np.testing.assert_array_equal(zero_weights(random_rows(2, 64)), [biases[1]] * 2)


def test_float32_keeps_a_small_block_apart_from_a_large_one():
    weight = np.kron(np.eye(2), random_rows(64, 64))
    network = Network([weight], [np.zeros(128)], [])
    x = random_rows(20, 128) * np.repeat([1e6, 1], 64).astype(np.float32)
    assert_close(compile_network(network)(x)[:, 64:], exact(network)(exact(x))[:, 64:])


@pytest.mark.parametrize("nonzero", [1, 2, 30, 1024])
def test_float32_on_sparse_or_constant_rows(nonzero):
    network, x = random_network([1024, 256]), np.zeros((40, 1024), np.float32)
    for seed, row in enumerate(x):
        row[np.random.default_rng(seed).choice(1024, nonzero, replace=False)] = 50
    assert_close(compile_network(network)(x), exact(network)(exact(x)))
