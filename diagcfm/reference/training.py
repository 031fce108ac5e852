"""One training step of a SiLU network in plain PyTorch: Huber loss, SOAP optimizer.

SOAP (Vyas et al., 2024, arXiv:2409.11321) is Adam in the eigenbasis of each layer's gradient covariances.
The caller turns that basis every few steps; a step only accumulates the covariances.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

__all__ = ["train_step"]


@torch.no_grad()
def train_step(
    layers: Sequence[Sequence[Tensor]], inputs: Tensor, targets: Tensor, settings: Tensor
) -> Tensor:
    """Update `layers` in place from one batch, and return the batch's mean absolute error.

    A layer is `(weight, momentum, power, left, right, left_covariance, right_covariance)`. `weight` is
    (in + 1, out), with the bias as its last row. `left` and `right` are the orthogonal bases of its rows and
    columns, in which the other four are held. `settings` is `(rate, shrink, huber, momentum_share,
    power_share, gather)`: the weights are multiplied by `shrink`, the shares are this step's part in the two
    running means, and `gather` is 1 if the step adds to the covariances, or else 0.
    """
    rate, shrink, huber, momentum_share, power_share, gather = settings
    weights = [layer[0].detach().requires_grad_() for layer in layers]
    with torch.enable_grad():
        outputs = inputs
        for depth, weight in enumerate(weights):
            outputs = torch.addmm(weight[-1], functional.silu(outputs) if depth else outputs, weight[:-1])
    errors = outputs - targets
    gradients = torch.autograd.grad(outputs, weights, errors.clamp(-huber, huber) / len(inputs))

    for layer, gradient in zip(layers, gradients, strict=True):
        weight, momentum, power, left, right, left_covariance, right_covariance = layer
        turned = left.T @ gradient @ right
        gathered = gather * turned
        left_covariance.addmm_(gathered, turned.T)
        right_covariance.addmm_(turned.T, gathered)
        momentum.lerp_(turned, momentum_share)
        power.lerp_(turned.square(), power_share)
        # The floor on the power is the same as in csrc/per_target/training.cpp.
        update = left @ (momentum * torch.rsqrt(power + 1e-20)) @ right.T
        weight.mul_(shrink).sub_(rate * update)
    return errors.abs().mean()
