"""The thin-film CUDA kernel beside PyTorch on the same GPU."""

import pytest
import torch
from film_peers import INDEX, WAVELENGTHS, random_stacks, rms_error, torch_call

from diagcfm import optics

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def gpu_case(compare, name, thickness):
    error = rms_error(thickness, INDEX, WAVELENGTHS)
    return compare(
        "Thin films on the GPU", name, items=len(thickness), error=error, synchronize=torch.cuda.synchronize
    )


@pytest.mark.parametrize("stacks", [2**14, 2**21])
def test_the_papers_task_on_the_gpu(compare, stacks):
    thickness = torch.tensor(random_stacks(2**14), device="cuda").repeat(stacks // 2**14, 1)
    case = gpu_case(compare, f"128 layers, 64 wavelengths, {stacks:,} stacks", thickness)
    case.ours("float32", lambda: optics.reflectance(thickness, INDEX, WAVELENGTHS))
    case.peer("PyTorch", torch_call(thickness, INDEX, WAVELENGTHS, compiled=False))
    if stacks > 2**14:
        case.peer("torch.compile, 8 layers a step", torch_call(thickness, INDEX, WAVELENGTHS, True, 8))
