"""Tensors in and out of the array kernels, with their Jacobians behind autograd."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from diagcfm.errors import InputError

__all__ = ["differentiable", "like"]

Linearize = Callable[[Tensor], tuple[Tensor, Tensor]]


def like(x: Tensor, array: np.ndarray) -> Tensor:
    """The array with the type and device of `x`."""
    return torch.from_numpy(array).to(x.device, x.dtype)


class _Linearized(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, linearize: Linearize) -> Tensor:
        values, jacobian = linearize(x.detach())
        context.save_for_backward(jacobian)
        return values

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        if torch.is_grad_enabled():
            raise InputError("A forward map has first derivatives only, so create_graph=True is refused.")
        # Not a matrix product, which a GPU may be set to round to TF32.
        return (gradient[..., None] * context.saved_tensors[0]).sum(-2), None


def differentiable(x: Tensor, values: Callable[[Tensor], Tensor], linearize: Linearize) -> Tensor:
    """The values at `x`, which requires gradients. The Jacobian is formed only if autograd is recording."""
    return _Linearized.apply(x, linearize) if torch.is_grad_enabled() else values(x.detach())
