"""What the engine runs on this CPU."""

from typing import NamedTuple

from diagcfm.engine.threads import thread_count

__all__ = ["BackendDescription", "describe_backend"]


class BackendDescription(NamedTuple):
    backend: str  # "native", or "reference" if the extension is not built.
    instruction_set: str
    fast_arithmetic: str  # What precision="fast" multiplies in.
    threads: int

    def __str__(self) -> str:
        threads = f"{self.threads} thread{'s' * (self.threads != 1)}"
        return f"{self.backend} ({self.instruction_set}, fast = {self.fast_arithmetic}, {threads})"


def describe_backend() -> BackendDescription:
    """The backend that "auto" gives to arrays on the CPU."""
    try:
        from diagcfm.engine.native_backend import fast_arithmetic, instruction_set
    except ImportError:
        return BackendDescription("reference", "PyTorch", "float32", thread_count())
    return BackendDescription("native", instruction_set(), fast_arithmetic(), thread_count())
