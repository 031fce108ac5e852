"""The mathematics of the plain PyTorch references, against exact answers."""

import math

import pytest
import torch
from engine_cases import exact, random_network, random_rows

from diagcfm.reference import ensembles, flows, solvers

START = torch.tensor([[0.5], [-0.3]], dtype=torch.float64)
# ds/dt = s^2 cos t has 1 / s(t) = 1 / s(0) - sin t.
END = 1 / (1 / START - math.sin(1))


def field(state, t):
    return state**2 * math.cos(t)


@pytest.mark.parametrize(("method", "order"), [("euler", 1), ("rk4", 4)])
@pytest.mark.parametrize("reverse", [False, True])
def test_order_of_convergence(method, order, reverse):
    start, end = (END, START) if reverse else (START, END)
    coarse, fine = ((solvers.solve(field, start, steps, method, reverse) - end).norm() for steps in (64, 128))
    assert math.log2(coarse / fine) == pytest.approx(order, abs=0.1)


@pytest.mark.parametrize("tolerance", [1e-5, 1e-9])
def test_dopri5_follows_its_tolerance_in_both_directions(tolerance):
    assert (solvers.dopri5(field, START, tolerance=tolerance) - END).abs().max() < 10 * tolerance
    assert (
        solvers.dopri5(field, END, reverse=True, tolerance=tolerance) - START
    ).abs().max() < 10 * tolerance


def test_easy_rows_do_not_dilute_the_tolerance_of_dopri5():
    crowded = torch.cat([START, torch.zeros(10_000, 1)])
    torch.testing.assert_close(solvers.dopri5(field, crowded)[:2], solvers.dopri5(field, START))


@pytest.mark.parametrize(
    ("reverse", "expected"), [(False, [0, 0.25, 0.5, 0.75]), (True, [1, 0.75, 0.5, 0.25])]
)
def test_times_at_which_euler_evaluates(reverse, expected):
    times = []
    solvers.solve(lambda state, t: times.append(t) or state, START, 4, "euler", reverse)
    assert times == expected


def test_input_is_state_then_conditions_then_time():
    inputs = flows.velocity(torch.nn.Identity(), START, 0.25, torch.tensor([7.0, 8.0]))
    assert inputs.tolist() == [[0.5, 7, 8, 0.25], [-0.3, 7, 8, 0.25]]


@pytest.mark.parametrize(("method", "tolerance"), [("euler", 0.1), ("rk4", 1e-6), ("dopri5", 1e-3)])
def test_analysis_undoes_synthesis(method, tolerance):
    net, state, conditions = exact(random_network([8, 32, 32, 5])), exact(random_rows(20, 5)), exact([1, -1])
    final_state = flows.integrate(net, state, conditions, 60, method)
    assert (final_state - state).abs().max() > 1
    assert (flows.integrate(net, final_state, conditions, 60, method, True) - state).abs().max() < tolerance


def test_zero_deviation_is_the_squared_norm_of_the_label_block():
    assert flows.zero_deviation(torch.tensor([[9.0, 3, 4], [9, 0, 0]]), labels=2).tolist() == [25, 0]


def test_variance_is_the_sample_variance():
    mean, variance = ensembles.moments([torch.tensor([value]) for value in (1.0, 2.0, 6.0)])
    assert (mean.item(), variance.item()) == (3, 7)


def test_jacobian_matches_central_differences():
    nets, x = [exact(random_network([4, 9, 3], seed=seed)) for seed in range(2)], exact(random_rows(5, 4))
    steps = 1e-6 * torch.eye(4, dtype=torch.float64)
    changes = [
        ensembles.evaluate(nets, x + step)[0] - ensembles.evaluate(nets, x - step)[0] for step in steps
    ]
    torch.testing.assert_close(ensembles.jacobian(nets, x)[2], torch.stack(changes, dim=2) / 2e-6)
