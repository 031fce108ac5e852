"""Every configuration of the network kernels that can be launched, and the GPUs that each is for."""

from typing import NamedTuple

from diagcfm.kernels.mlp_moments import moments
from diagcfm.kernels.mlp_resident import resident
from diagcfm.kernels.mlp_streaming import streaming
from diagcfm.kernels.triton_launching import Kernel

OLDEST_CAPABILITY = 80
HOPPER = 90


class Tiling(NamedTuple):
    kernel: Kernel
    parts: int
    rows: int
    columns: int  # A streaming kernel's tile width, or a resident kernel's most inputs and outputs.
    sharing: int  # How many programs fit on a multiprocessor at once.
    most_tiles: float = 0  # Per multiprocessor and layer. Beyond this, the next streaming tiling is faster.

    @property
    def is_resident(self) -> bool:
        return self.kernel.function is resident


def _resident(parts: int, rows: int, edge: int, sharing: int) -> Tiling:
    # A warp takes 16 rows, so that one layer's results are in place as the next one's operands.
    kernel = Kernel(resident, {"PARTS": parts, "ROWS": rows, "EDGE": edge}, num_warps=rows // 16)
    return Tiling(kernel, parts, rows, edge, sharing)


def _streaming(
    parts: int, rows: int, columns: int, warps: int, stages: int, sharing: int, most_tiles: float = 0
) -> Tiling:
    # A cooperative launch starts all programs at once or fails, so a team cannot wait for ever.
    kernel = Kernel(
        streaming,
        {"PARTS": parts, "ROWS": rows, "COLUMNS": columns},
        num_warps=warps,
        num_stages=stages,
        launch_cooperative_grid=True,
    )
    return Tiling(kernel, parts, rows, columns, sharing, most_tiles)


# Timed on Hopper. Small tiles spread a small batch over the chip; large ones reread less from the L2 cache.
HOPPER_TILINGS = (
    _resident(parts=1, rows=64, edge=16, sharing=2),
    _resident(parts=1, rows=64, edge=32, sharing=2),
    _resident(parts=2, rows=128, edge=16, sharing=1),
    _resident(parts=2, rows=128, edge=32, sharing=1),
    _streaming(parts=1, rows=16, columns=64, warps=4, stages=8, sharing=2, most_tiles=1),
    _streaming(parts=1, rows=64, columns=64, warps=4, stages=6, sharing=2, most_tiles=1),
    _streaming(parts=1, rows=64, columns=128, warps=4, stages=4, sharing=2, most_tiles=2),
    _streaming(parts=1, rows=128, columns=256, warps=8, stages=4, sharing=1),
    _streaming(parts=2, rows=16, columns=64, warps=4, stages=5, sharing=2, most_tiles=2),
    _streaming(parts=2, rows=64, columns=64, warps=4, stages=3, sharing=2, most_tiles=2),
    _streaming(parts=2, rows=128, columns=128, warps=8, stages=3, sharing=1),
)
# For all other GPUs, of which the smallest give a program 99 KiB of shared memory.
PORTABLE_TILINGS = (
    _streaming(parts=1, rows=16, columns=64, warps=4, stages=4, sharing=1, most_tiles=4),
    _streaming(parts=1, rows=128, columns=128, warps=8, stages=3, sharing=1),
    _streaming(parts=2, rows=16, columns=64, warps=4, stages=3, sharing=1, most_tiles=4),
    _streaming(parts=2, rows=64, columns=128, warps=8, stages=2, sharing=1),
)
MOMENTS = Kernel(moments, {"SIZE": 1024}, num_warps=4)


def tilings_for(capability: int) -> tuple[Tiling, ...]:
    """The tilings for a compute capability such as 90, each kind from the smallest to the largest."""
    return HOPPER_TILINGS if capability == HOPPER else PORTABLE_TILINGS


def kernels_for(capability: int) -> list[Kernel]:
    return [*(tiling.kernel for tiling in tilings_for(capability)), MOMENTS]
