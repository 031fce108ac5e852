"""Compiling the thin-film CPU kernels, with their machine code kept on disk."""

import contextlib
import hashlib
from collections.abc import Callable
from pathlib import Path

import numba

__all__ = ["SOURCES", "compiled"]

# Numba sees that a kernel's own file changed, but not the files that it calls into. A kernel that holds this
# digest in its closure is compiled again when any of them changes.
SOURCES = hashlib.sha256(
    b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("film_*.py")))
).hexdigest()


def compiled(function: Callable) -> Callable:
    """`function` as a lazy Numba kernel that releases the GIL and inlines all that it calls."""
    kernel = numba.njit(function, nogil=True, error_model="numpy", forceinline=True)
    with contextlib.suppress(RuntimeError):  # Where no folder is writable, each process compiles anew.
        kernel.enable_caching()
    return kernel
