"""The mean and the sample variance over several networks, and the Jacobian of the mean."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from diagcfm.reference.flows import integrate

__all__ = ["analyze", "evaluate", "jacobian", "moments"]


def moments(members: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """The mean and the sample variance of equally shaped tensors. One member has variance 0."""
    stacked = torch.stack(list(members))
    mean = stacked.mean(dim=0)
    return mean, (stacked - mean).square().sum(dim=0) / max(len(members) - 1, 1)


def evaluate(nets: Sequence[nn.Module], x: Tensor) -> tuple[Tensor, Tensor]:
    """The mean and variance (rows, outputs) of the networks at x (rows, inputs)."""
    return moments([net(x) for net in nets])


def jacobian(nets: Sequence[nn.Module], x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The mean, the variance, and the mean's derivatives (rows, outputs, inputs)."""
    # Rows are independent, so the derivative of their sum holds each row's own.
    summed = torch.func.jacrev(lambda inputs: evaluate(nets, inputs)[0].sum(dim=0))(x)
    return *evaluate(nets, x), summed.transpose(0, 1).contiguous()


def analyze(
    nets: Sequence[nn.Module],
    state: Tensor,
    conditions: Tensor | None = None,
    steps: int = 30,
    method: str = "euler",
) -> tuple[Tensor, Tensor]:
    """The mean and variance (rows, S) of the flows' final states, run from t = 1 to 0."""
    return moments([integrate(net, state, conditions, steps, method, reverse=True) for net in nets])
