"""Choosing between the CPU and a GPU."""

import ctypes
import functools
import importlib.util
import re
import sys

from diagcfm.engine.backends import select_backend
from diagcfm.errors import InputError

__all__ = ["resolve_device"]


def resolve_device(device: object = None) -> str:
    """'cpu' or 'cuda:N'. None and 'auto' take a GPU if there is one that diagcfm can use."""
    name = "auto" if device is None else str(device).strip().lower()
    if name == "auto":
        return "cpu" if _missing_for_gpu() else resolve_device("cuda")
    if name == "cpu":
        return name
    match = re.fullmatch(r"cuda(?::([0-9]+))?", name)
    if match is None:
        raise InputError(f"The device must be 'auto', 'cpu', 'cuda' or 'cuda:N', not {name!r}.")
    if missing := _missing_for_gpu():
        raise InputError(f"The device {name!r} cannot be used: {missing}.")
    cuda = sys.modules["torch"].cuda
    index = cuda.current_device() if match[1] is None else int(match[1])
    if index >= cuda.device_count():
        raise InputError(f"There is no device {name!r}: the last one is 'cuda:{cuda.device_count() - 1}'.")
    return f"cuda:{index}"


@functools.cache
def _missing_for_gpu() -> str:
    # The driver is asked first, so that a machine without one never waits for torch.
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return "there is no NVIDIA driver"
    if importlib.util.find_spec("triton") is None:
        return "Triton is not installed (it is in the 'gpu' extra)"
    try:
        chosen = select_backend("triton", None).select_device(None)
    except InputError as error:
        return str(error).rstrip(".")
    return "" if chosen.type == "cuda" else "Triton is set to run in its interpreter"
