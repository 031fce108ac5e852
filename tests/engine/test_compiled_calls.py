"""What the compiled calls accept, return and refuse, on each backend of the CPU."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch
from engine_cases import assert_close, exact, random_network, random_rows
from torch import nn

from diagcfm import _native
from diagcfm.engine import (
    Network,
    compile_ensemble,
    compile_flow,
    compile_flow_ensemble,
    compile_network,
    describe_backend,
)
from diagcfm.errors import InputError
from diagcfm.reference import flows

NETWORK = random_network([6, 20, 3])
STATE, CONDITIONS = random_rows(5, 3), random_rows(5, 2, seed=2)


@pytest.fixture(params=["native", "reference"])
def backend(request):
    return request.param


@pytest.fixture
def flow(backend):
    return compile_flow(NETWORK, backend=backend)


def read_only(array):
    return np.frombuffer(array.tobytes(), array.dtype).reshape(array.shape)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "convert",
    [
        np.asfortranarray,
        read_only,
        np.ndarray.tolist,
        torch.tensor,
        lambda x: x.astype(np.float64),
        lambda x: x.astype(">f4"),
        lambda x: x[::-1].copy()[::-1],
        lambda x: np.frombuffer(b" " + x.tobytes(), x.dtype, offset=1).reshape(x.shape),
        lambda x: torch.tensor(x.T.copy()).double().T,
    ],
)
@pytest.mark.parametrize("method", ["euler", "dopri5"])
def test_any_layout_gives_float32_of_the_same_kind(flow, convert, method):
    state = convert(STATE.copy())
    result = flow.integrate(state, convert(CONDITIONS), method=method)
    assert type(result) is (torch.Tensor if torch.is_tensor(state) else np.ndarray)
    assert np.asarray(result).dtype == np.float32
    np.testing.assert_array_equal(result, flow.integrate(STATE, CONDITIONS, method=method))
    np.testing.assert_array_equal(state, STATE)


def test_every_call_returns_tensors_for_tensors(flow, backend):
    state, x = torch.tensor(STATE), torch.ones(5, 6, dtype=torch.bfloat16)
    results = [
        *flow.synthesize(state, 1, CONDITIONS),
        flow.velocity(state, torch.tensor(0.5), CONDITIONS),
        compile_network(NETWORK, backend=backend)(x),
        *compile_ensemble([NETWORK] * 2, backend=backend).jacobian(x),
        *compile_flow_ensemble([NETWORK] * 2, backend=backend).analyze(state, CONDITIONS),
    ]
    assert {(result.dtype, result.requires_grad) for result in results} == {(torch.float32, False)}


@pytest.mark.parametrize("t", [1, np.float64(1), np.ones(1), np.ones(5), np.ones((5, 1)), torch.ones(5)])
def test_ways_to_give_the_time(flow, t):
    np.testing.assert_array_equal(flow.velocity(STATE, t, CONDITIONS), flow.velocity(STATE, 1.0, CONDITIONS))


def test_dopri5_agrees_with_fine_rk4_and_keeps_nan_in_its_row(flow):
    state = np.vstack([STATE, [[np.nan, 0, 0]]])
    final_state, deviation = flow.synthesize(state, 2, CONDITIONS[0], method="dopri5")
    expected = flows.synthesize(exact(NETWORK), exact(STATE), 2, exact(CONDITIONS[0]), 200, "rk4")
    assert_close(final_state[:5], expected[0], tolerance=1e-4)
    assert_close(deviation[:5], expected[1], tolerance=1e-4)
    assert np.isnan(final_state[5]).all()
    assert flow.integrate(STATE[:0], CONDITIONS[0], method="dopri5").shape == (0, 3)


def test_compiling_copies_the_weights_and_pickles(backend):
    net = NETWORK.to_torch()
    flow = compile_flow(net, backend=backend)
    nn.init.zeros_(net[0].weight)
    result = flow.integrate(STATE, CONDITIONS)
    assert_close(result, flows.integrate(exact(NETWORK), exact(STATE), exact(CONDITIONS)))
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(flow)).integrate(STATE, CONDITIONS), result)


def test_sequentials_with_shared_activations_adjacent_layers_and_no_bias():
    torch.manual_seed(0)
    relu, normed = nn.ReLU(inplace=True), nn.utils.parametrizations.weight_norm(nn.Linear(9, 9))
    layers = [nn.Linear(3, 9), relu, nn.Linear(9, 9, bias=False), normed, relu, nn.Linear(9, 9)]
    net = nn.Sequential(*layers, nn.LeakyReLU(0.3), nn.Linear(9, 2)).double()
    assert_close(compile_network(net)(STATE), net(exact(STATE)).detach())


def test_converting_to_torch_leaves_the_random_stream_alone():
    before = torch.get_rng_state()
    NETWORK.to_torch()
    assert torch.equal(torch.get_rng_state(), before)


class Residual(nn.Sequential):
    def forward(self, x):
        return x + super().forward(x)


def hooked(module):
    module.register_forward_hook(lambda module, inputs, output: 2 * output)
    return module


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: compile_flow(nn.Linear(4, 3)), "must be a torch.nn.Sequential, not Linear"),
        (lambda: compile_flow(Residual(nn.Linear(4, 3))), "not Residual"),
        (lambda: compile_flow(nn.Sequential(hooked(nn.Linear(4, 3)))), "forward hook"),
        (lambda: compile_flow(nn.Sequential()), "must end with a Linear"),
        (lambda: compile_flow(nn.Sequential(nn.Linear(4, 3), nn.ReLU())), "must end with a Linear"),
        (lambda: compile_flow(nn.Sequential(nn.ReLU(), nn.Linear(4, 3))), "must follow a Linear"),
        (lambda: compile_flow(nn.Sequential(nn.Linear(4, 3), nn.Tanh())), "layer 1 is Tanh"),
        (lambda: compile_flow(nn.Sequential(nn.Linear(4, 5), nn.Linear(6, 3))), "takes 6 inputs"),
        (lambda: compile_flow(random_network([3, 3])), "needs at least 4 inputs"),
        (lambda: compile_flow(NETWORK, precision="half"), "precision must be one of"),
        (lambda: compile_flow(NETWORK, backend="cuda"), "backend must be one of"),
        (lambda: compile_ensemble([]), "one or more networks"),
        (lambda: compile_ensemble(NETWORK), "a list of networks"),
        (lambda: compile_ensemble(NETWORK.to_torch()), "a list of networks"),
        (lambda: compile_ensemble([NETWORK, random_network([6, 4])]), r"\(6, 3\), \(6, 4\)"),
        (lambda: Network.silu([[[np.nan]]], [[0]]), "NaN or infinite"),
        (lambda: Network.silu([np.ones((2, 3))], [np.ones(3)]), r"biases of shape \(3,\)"),
        (lambda: Network.silu([np.ones((1, 100_001))], [[0]]), "the limit is 100,000"),
        (lambda: Network([[[1]]] * 2, [[0]] * 2, [("gelu", 0)]), "gelu"),
    ],
)
def test_bad_networks(call, cause):
    with pytest.raises(InputError, match=cause):
        call()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"state": STATE[0]}, r"state must have shape \(rows, 3\), not \(3,\)"),
        ({"state": CONDITIONS}, r"not \(5, 2\)"),
        ({"state": STATE.astype(complex)}, "real numbers, not complex128"),
        ({"state": STATE.astype(str)}, "real numbers"),
        ({"state": None}, "real numbers"),
        ({"state": [[1, 2, 3], [1]]}, "not an array of numbers"),
        ({"state": torch.ones(5, 3, dtype=torch.bool)}, "real numbers, not torch.bool"),
        ({"state": torch.ones(5, 3, requires_grad=True)}, "state requires gradients"),
        ({"conditions": torch.ones(2, requires_grad=True)}, "conditions requires gradients"),
        ({"conditions": None}, "conditions are missing"),
        ({"conditions": CONDITIONS[:4]}, r"conditions must have shape \(2,\) or \(5, 2\)"),
        ({"steps": 0}, "steps must be a whole number"),
        ({"steps": 2.5}, "steps must be a whole number"),
        ({"steps": 10**9}, "to 1,000,000"),
        ({"method": "heun"}, "method must be one of"),
        ({"labels": 4}, "labels must be a whole number from 1 to 3"),
    ],
)
def test_bad_arguments(flow, arguments, cause):
    with pytest.raises(InputError, match=cause):
        flow.synthesize(**{"state": STATE, "labels": 1, "conditions": CONDITIONS, **arguments})


def test_bad_times(flow):
    with pytest.raises(InputError, match=r"t must be a number or have shape \(5,\)"):
        flow.velocity(STATE, np.ones(4), CONDITIONS)


def test_a_named_backend_that_cannot_run_raises_and_auto_warns(monkeypatch):
    monkeypatch.setitem(sys.modules, "diagcfm.engine.native_backend", None)
    with pytest.raises(InputError, match="native backend cannot run"):
        compile_flow(NETWORK, backend="native")
    with pytest.warns(UserWarning, match="using plain PyTorch"):
        assert compile_flow(NETWORK).integrate(STATE, CONDITIONS).shape == (5, 3)
    assert describe_backend().backend == "reference"


def test_choice_of_instruction_set(monkeypatch):
    monkeypatch.setenv("DIAGCFM_INSTRUCTION_SET", "portable")
    assert describe_backend()[:3] == ("native", "portable", "float32")
    monkeypatch.setenv("DIAGCFM_INSTRUCTION_SET", "mmx")
    with pytest.raises(InputError, match="DIAGCFM_INSTRUCTION_SET is 'mmx'"):
        compile_flow(NETWORK).integrate(STATE, CONDITIONS)


@pytest.mark.parametrize(
    "arguments",
    [
        (STATE.astype(np.float64), CONDITIONS, 0.5),
        (STATE[::2], CONDITIONS[:3], 0.5),
        (STATE, CONDITIONS[:4], 0.5),
        (STATE, None, 0.5),
        (STATE, CONDITIONS, np.ones(2, np.float32)),
        (STATE[0], CONDITIONS, 0.5),
    ],
)
def test_the_extension_itself_refuses_arrays_that_do_not_fit(arguments):
    packed = _native.Ensemble(
        [[(np.ones((3, 6), np.float32), np.ones(3, np.float32), "", 0)]], "portable", 32
    )
    assert packed.evaluate(STATE, CONDITIONS, 0.5, False).shape == (5, 3)
    with pytest.raises((TypeError, ValueError), match=r"expected|wrong"):
        packed.evaluate(*arguments, False)


def test_numpy_callers_never_import_torch():
    script = """
import sys
from diagcfm.engine import Network, compile_flow, describe_backend
compile_flow(Network.silu([[[1, 1]]], [[0]])).synthesize([[1]] * 10_000, 1)
describe_backend()
sys.exit("torch" in sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
