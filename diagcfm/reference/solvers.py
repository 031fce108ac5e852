"""ODE solvers over t in [0, 1] for ds/dt = field(s, t), on states of shape (rows, size)."""

from collections.abc import Callable

import torch
from torch import Tensor

__all__ = ["Field", "dopri5", "euler_step", "rk4_step", "solve"]

Field = Callable[[Tensor, float], Tensor]


def euler_step(field: Field, state: Tensor, t: float, h: float) -> Tensor:
    """One step of the explicit Euler method, of order 1."""
    return state + h * field(state, t)


def rk4_step(field: Field, state: Tensor, t: float, h: float) -> Tensor:
    """One step of the classical Runge-Kutta method, of order 4."""
    k1 = field(state, t)
    k2 = field(state + h / 2 * k1, t + h / 2)
    k3 = field(state + h / 2 * k2, t + h / 2)
    k4 = field(state + h * k3, t + h)
    return state + h / 6 * (k1 + 2 * k2 + 2 * k3 + k4)


def dopri5(field: Field, state: Tensor, reverse: bool = False, tolerance: float = 1e-5) -> Tensor:
    """Adaptive Dormand-Prince steps, shared by all rows and sized for the worst of them.

    `tolerance` is both relative and absolute. A row that starts with a NaN or infinite velocity ends as NaN.
    """
    from torchdiffeq import odeint

    start, end = (1.0, 0.0) if reverse else (0.0, 1.0)
    # One NaN would make the shared step size NaN, so such rows are held still and marked afterwards.
    usable = (state.isfinite() & field(state, start).isfinite()).all(dim=1, keepdim=True)
    if not usable.any():
        return torch.full_like(state, torch.nan)
    path = odeint(
        lambda t, current: field(current, float(t)).where(usable, 0),
        state.where(usable, 0),
        torch.tensor([start, end], dtype=state.dtype, device=state.device),
        method="dopri5",
        rtol=tolerance,
        atol=tolerance,
        options={"norm": lambda error: error.square().mean(dim=-1).max().sqrt()},
    )
    return path[-1].where(usable, torch.nan)


def solve(
    field: Field, state: Tensor, steps: int = 30, method: str = "euler", reverse: bool = False
) -> Tensor:
    """The state at t = 1 from the state at t = 0, or the other way round if `reverse`.

    "euler" and "rk4" take `steps` equal steps; "dopri5" chooses its own.
    """
    if method == "dopri5":
        return dopri5(field, state, reverse)
    step = {"euler": euler_step, "rk4": rk4_step}[method]
    start, h = (1.0, -1 / steps) if reverse else (0.0, 1 / steps)
    for index in range(steps):
        state = step(field, state, start + index * h, h)
    return state
