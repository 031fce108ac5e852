"""What the tests of the Triton kernels share."""

import torch
from engine_cases import exact, random_rows

# Of the largest error, as a share of the largest value. Plain TF32 would be near 1e-3.
TOLERANCES = {"float32": 1e-5, "fast": 4e-3}
PRECISIONS = {2: "float32", 1: "fast"}


def rows_on(device, rows, width, seed=1):
    return torch.from_numpy(random_rows(rows, width, seed)).to(device)


def exact_on(device, network):
    return exact(network).to(device)


def assert_close(found, known, precision="float32", scale=None):
    assert (found.dtype, found.device, found.shape) == (torch.float32, known.device, known.shape)
    scale = known.abs().max() if scale is None else scale
    assert ((found - known).abs() / scale).max() <= TOLERANCES[precision]


def assert_moments_close(found, known, precision="float32"):
    assert_close(found[0], known[0], precision)
    assert_close(found[1].sqrt(), known[1].sqrt(), precision, scale=known[0].abs().max())
