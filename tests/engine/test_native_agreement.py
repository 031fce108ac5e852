"""The C++ kernels against the float64 references, on every instruction set."""

import numpy as np
import pytest
from engine_cases import (
    LEAKY,
    RELU,
    SILU,
    assert_close,
    assert_moments_close,
    exact,
    random_network,
    random_rows,
)
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from diagcfm.engine import (
    Activation,
    Network,
    compile_ensemble,
    compile_flow,
    compile_flow_ensemble,
    compile_network,
)
from diagcfm.reference import ensembles, flows

pytestmark = pytest.mark.usefixtures("instruction_set")

# (state, conditions, hidden layers, activation, rows): panels of 1 to 4 vectors, partial tiles and blocks.
FLOWS = [
    (15, 0, [128, 128, 128, 128], SILU, 53),
    (1, 0, [], SILU, 7),
    (3, 2, [37, 70], RELU, 1),
    (7, 1, [17], SILU, 0),
    (33, 5, [100, 49, 130], LEAKY, 211),
    (192, 3, [1024, 520], LEAKY, 10),
]


@pytest.mark.parametrize(("size", "condition_size", "hidden", "activation", "rows"), FLOWS)
@pytest.mark.parametrize(
    ("method", "reverse"), [("euler", False), ("euler", True), ("rk4", False), ("rk4", True)]
)
def test_rollouts(size, condition_size, hidden, activation, rows, method, reverse):
    network = random_network([size + condition_size + 1, *hidden, size], activation)
    state, conditions = random_rows(rows, size), random_rows(rows, condition_size, seed=2)
    result = compile_flow(network, backend="native").integrate(state, conditions, 5, method, reverse)
    assert_close(result, flows.integrate(exact(network), exact(state), exact(conditions), 5, method, reverse))


@pytest.mark.parametrize(("size", "condition_size", "hidden", "activation", "rows"), FLOWS)
def test_velocity_with_shared_or_separate_times_and_conditions(
    size, condition_size, hidden, activation, rows
):
    network = random_network([size + condition_size + 1, *hidden, size], activation)
    flow, state = compile_flow(network, backend="native"), random_rows(rows, size)
    for t, conditions in [
        (0.3, random_rows(rows, condition_size, seed=2)),
        (np.linspace(0, 1, rows), random_rows(1, condition_size, seed=2)[0]),
    ]:
        expected = flows.velocity(exact(network), exact(state), exact(t), exact(conditions))
        assert_close(flow.velocity(state, t, conditions), expected)


@pytest.mark.parametrize("rows", [0, 1, 50])
def test_zero_deviation_after_thirty_steps(rows):
    network, state = random_network([18, 64, 64, 15]), random_rows(rows, 15)
    final_state, deviation = compile_flow(network, backend="native").synthesize(state, 3, [0.5, -1])
    expected_state, expected = flows.synthesize(exact(network), exact(state), 3, exact([0.5, -1]))
    assert_close(final_state, expected_state)
    assert_close(np.sqrt(deviation), expected.sqrt(), scale=expected_state)


@pytest.mark.parametrize("rows", [0, 1, 101])
@pytest.mark.parametrize(("inputs", "outputs"), [(12, 3), (3, 20), (5, 5), (100, 1)])
def test_ensemble_of_unlike_members_and_its_jacobian(inputs, outputs, rows):
    shapes = [([128, 128, 128], SILU), ([], SILU), ([33], LEAKY), ([70, 256], RELU), ([19, 40], SILU)]
    networks = [
        random_network([inputs, *hidden, outputs], activation, seed)
        for seed, (hidden, activation) in enumerate(shapes)
    ]
    ensemble, x = compile_ensemble(networks, backend="native"), random_rows(rows, inputs)
    expected = ensembles.jacobian(list(map(exact, networks)), exact(x))
    mean, variance, jacobian = ensemble.jacobian(x)
    assert_moments_close((mean, variance), expected)
    assert_close(jacobian, expected[2])
    np.testing.assert_array_equal(ensemble(x), (mean, variance))


@pytest.mark.parametrize("rows", [0, 1, 59])
@pytest.mark.parametrize("method", ["euler", "rk4"])
def test_analysis_by_several_flows(rows, method):
    networks = [random_network([9, 40 + seed, 64, 6], seed=seed) for seed in range(3)]
    state, conditions = random_rows(rows, 6), random_rows(rows, 2, seed=2)
    results = compile_flow_ensemble(networks, backend="native").analyze(state, conditions, 7, method)
    expected = ensembles.analyze(list(map(exact, networks)), exact(state), exact(conditions), 7, method)
    assert_moments_close(results, expected)


@pytest.mark.parametrize("members", [1, 4])
def test_members_that_agree_have_no_variance(members):
    _, variance = compile_ensemble([random_network([4, 32, 2])] * members)(1000 * random_rows(9, 4))
    assert not variance.any()


def test_silu_from_its_tails_to_zero():
    one = [np.ones((1, 1))] * 2
    silu = compile_network(Network.silu(one, [np.zeros(1)] * 2), backend="native")
    magnitudes = np.concatenate([np.geomspace(1e-30, 3e38, 2000), np.linspace(0, 100, 4001)])
    x = np.concatenate([magnitudes, -magnitudes]).astype(np.float32)[:, None]
    expected = exact(x) * exact(x).sigmoid()
    np.testing.assert_allclose(silu(x)[x > -10], expected[x > -10], rtol=1e-6)
    np.testing.assert_allclose(silu(x), expected, rtol=1e-5, atol=1e-35)


@settings(max_examples=40, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(
    sizes=st.lists(st.integers(1, 150), min_size=2, max_size=5),
    rows=st.integers(8, 110),
    activation=st.sampled_from(
        [SILU, RELU, LEAKY, Activation("leaky_relu", -2), Activation("leaky_relu", 3)]
    ),
)
def test_any_shape(sizes, rows, activation):
    network, x = random_network(sizes, activation), random_rows(rows, sizes[0])
    assert_close(compile_network(network, backend="native")(x), exact(network)(exact(x)))
