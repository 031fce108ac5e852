"""The kernel for an ensemble's mean and sample variance."""

from typing import NamedTuple

import triton
import triton.language as tl
from diagcfm.kernels.triton_launching import CallerFloats, Int, Long


class Samples(NamedTuple):
    results: CallerFloats  # (members, count)
    mean: CallerFloats  # (count,)
    variance: CallerFloats
    count: Long
    members: Int


@triton.jit
def moments(samples: Samples, SIZE: tl.constexpr) -> None:
    """Welford's method, in one pass. One member has variance 0."""
    index = tl.program_id(0).to(tl.int64) * SIZE + tl.arange(0, SIZE)
    inside = index < samples.count
    pointers = samples.results + index
    mean = tl.zeros([SIZE], tl.float32)
    squares = tl.zeros([SIZE], tl.float32)
    for member in range(samples.members):
        value = tl.load(pointers, inside, 0.0)
        surprise = value - mean
        mean += surprise / (member + 1)
        squares += surprise * (value - mean)
        pointers += samples.count
    tl.store(samples.mean + index, mean, inside)
    tl.store(samples.variance + index, squares / tl.maximum(samples.members - 1, 1), inside)
