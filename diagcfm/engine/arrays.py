"""Checking callers' arrays, and moving them to a backend's device and back."""

import sys
from typing import Any, TypeAlias

import numpy as np

from diagcfm.errors import InputError

__all__ = ["Array", "Device", "device_of", "to_device"]

Array: TypeAlias = Any  # A NumPy array or a torch tensor.
Device: TypeAlias = Any  # A torch.device, or None for NumPy.

FLOAT32 = np.dtype(np.float32)


def device_of(array: Array) -> Device:
    """A tensor's device, and None for anything else. Never imports torch."""
    if type(array) is np.ndarray:
        return None
    is_tensor = isinstance(array, getattr(sys.modules.get("torch"), "Tensor", ()))
    return array.device if is_tensor else None


def to_device(array: Array, device: Device, name: str) -> Array:
    """`array` as contiguous float32 on `device`, copied only if it has to be."""
    if device is None and type(array) is np.ndarray and array.dtype is FLOAT32 and array.flags.carray:
        return array
    if device_of(array) is not None:
        return _tensor_to_device(array, device, name)
    try:
        array = np.asarray(array)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{name} is not an array of numbers: {error}") from error
    if array.dtype.kind not in "fiu":
        raise InputError(f"{name} must hold real numbers, not {array.dtype}")
    if device is None:
        return np.require(array, FLOAT32, ["C_CONTIGUOUS", "ALIGNED"])
    import torch

    return torch.from_numpy(np.require(array, FLOAT32, ["C_CONTIGUOUS", "ALIGNED", "WRITEABLE"])).to(device)


def _tensor_to_device(tensor: Array, device: Device, name: str) -> Array:
    torch = sys.modules["torch"]
    if tensor.requires_grad:
        raise InputError(f"{name} requires gradients, which compiled calls do not give; pass {name}.detach()")
    if tensor.dtype is not torch.float32:
        if tensor.is_complex() or tensor.dtype is torch.bool:
            raise InputError(f"{name} must hold real numbers, not {tensor.dtype}")
        tensor = tensor.float()
    tensor = tensor.contiguous()
    return tensor.numpy(force=True) if device is None else tensor.to(device)
