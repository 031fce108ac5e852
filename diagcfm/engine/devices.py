"""Choosing between the CPU and a GPU, and the few array operations that NumPy and torch spell differently."""

import ctypes
import functools
import importlib.util
import re
import sys

import numpy as np

from diagcfm.engine.arrays import Array, device_of
from diagcfm.engine.backends import select_backend
from diagcfm.errors import InputError

__all__ = ["Draws", "join", "on_device", "resolve_device", "smallest", "to_host"]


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


def on_device(array: np.ndarray, device: str) -> Array:
    """Float32 values: a NumPy array for the CPU, and a tensor for a GPU."""
    array = np.asarray(array, np.float32)
    return array if device == "cpu" else sys.modules["torch"].tensor(array, device=device)


def to_host(array: Array) -> np.ndarray:
    """A NumPy array of the same values."""
    return array if device_of(array) is None else array.numpy(force=True)


def join(*blocks: Array) -> Array:
    """Blocks of columns, side by side."""
    return (np if device_of(blocks[0]) is None else sys.modules["torch"]).hstack(blocks)


def smallest(values: Array, count: int) -> Array:
    """The places of the `count` smallest values, in no order. NaN counts as largest."""
    count = min(count, len(values))
    if device_of(values) is None:
        return values.argpartition(max(count - 1, 0))[:count]
    return values.topk(count, largest=False, sorted=False).indices


class Draws:
    """Random arrays made on a device."""

    def __init__(self, rng: np.random.Generator, device: str) -> None:
        self._rng, self._device = rng, device
        if device != "cpu":
            self._torch = sys.modules["torch"]
            self._generator = self._torch.Generator(device).manual_seed(int(rng.integers(2**63)))

    def normal(self, rows: int, columns: int) -> Array:
        """Standard normal float32 values."""
        if self._device == "cpu":
            return self._rng.standard_normal((rows, columns), np.float32)
        return self._torch.randn(rows, columns, generator=self._generator, device=self._device)

    def rows_of(self, table: Array, rows: int) -> Array:
        """Rows of `table`, with replacement."""
        if self._device == "cpu":
            return table.take(self._rng.integers(len(table), size=rows), axis=0)
        return table[self._torch.randint(len(table), (rows,), generator=self._generator, device=self._device)]
