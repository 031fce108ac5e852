"""Checks of the plain arguments that users pass."""

import numbers
import secrets
from typing import Any

from diagcfm.errors import InputError

__all__ = ["checked_count", "checked_effort", "checked_seed"]

MAX_EFFORT = 100


def checked_count(name: str, value: Any, lowest: int, highest: int) -> int:
    """`value` as an int. A whole float, such as 1e6, will do."""
    real = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not real or not lowest <= value <= highest or value % 1:
        raise InputError(f"{name} must be a whole number from {lowest} to {highest:,}, not {value!r}.")
    return int(value)


def checked_effort(effort: Any) -> float:
    """A factor on the length of training."""
    if not isinstance(effort, numbers.Real) or not 0 < float(effort) <= MAX_EFFORT:
        raise InputError(f"effort must be a number above 0 and at most {MAX_EFFORT}, not {effort!r}.")
    return float(effort)


def checked_seed(seed: Any) -> int:
    """The user's seed, or a fresh one for None."""
    return secrets.randbits(63) if seed is None else checked_count("seed", seed, 0, 2**64 - 1)
