"""The velocity of a flow network, its rollouts, and Zero-Deviation (the paper's sections 4 and F.1)."""

import torch
from torch import Tensor, nn

from diagcfm.reference.solvers import solve

__all__ = ["integrate", "synthesize", "velocity", "zero_deviation"]


def velocity(net: nn.Module, state: Tensor, t: float | Tensor, conditions: Tensor | None = None) -> Tensor:
    """net([state, conditions, t]): state (rows, S), t scalar or (rows,), conditions (C,) or (rows, C)."""
    rows = len(state)
    times = torch.as_tensor(t, dtype=state.dtype, device=state.device).expand(rows)[:, None]
    columns = [state, times] if conditions is None else [state, conditions.expand(rows, -1), times]
    return net(torch.cat(columns, dim=1))


def integrate(
    net: nn.Module,
    state: Tensor,
    conditions: Tensor | None = None,
    steps: int = 30,
    method: str = "euler",
    reverse: bool = False,
) -> Tensor:
    """The final state: synthesis [z; y] -> [x; 0], or analysis [x; 0] -> [z; y] if `reverse`."""
    return solve(lambda current, t: velocity(net, current, t, conditions), state, steps, method, reverse)


def zero_deviation(final_state: Tensor, labels: int) -> Tensor:
    """The squared norm of the last `labels` columns, which synthesis should have taken to zero."""
    return final_state[:, -labels:].square().sum(dim=1)


def synthesize(
    net: nn.Module,
    state: Tensor,
    labels: int,
    conditions: Tensor | None = None,
    steps: int = 30,
    method: str = "euler",
) -> tuple[Tensor, Tensor]:
    """The final state (rows, S) of the forward rollout, and its Zero-Deviation (rows,)."""
    final_state = integrate(net, state, conditions, steps, method)
    return final_state, zero_deviation(final_state, labels)
