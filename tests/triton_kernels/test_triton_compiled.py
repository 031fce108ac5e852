"""Compiles every configuration that can be launched, without a GPU, and reads the machine code."""

import re
import subprocess
import sys

import pytest

triton = pytest.importorskip("triton")
from diagcfm.kernels.mlp_tilings import MOMENTS, tilings_for  # noqa: E402
from triton.backends.compiler import GPUTarget  # noqa: E402

# capability: the bytes of shared memory in a multiprocessor, of which each program loses 1 KiB.
# The tilings for sm_80 also serve sm_86 and sm_89, so they are held to those GPUs' 100 KiB.
SHARED_MEMORY = {80: 100 * 1024, 90: 228 * 1024}
REGISTERS = 65536
# A few addresses may wait on the stack, but not in a loop that multiplies.
MOST_STACK_BYTES = 128


def compiled(kernel, capability, folder):
    """The kernel's metadata, its registers and stack bytes for a thread, and its instructions by address."""
    binary = kernel.compile(GPUTarget("cuda", capability, 32))
    path = folder / "kernel.cubin"
    path.write_bytes(binary.asm["cubin"])
    command = [triton.knobs.nvidia.cuobjdump.path, "-res-usage", "-sass", path]
    text = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    registers, stack = map(int, re.search(r"REG:(\d+) STACK:(\d+)", text).groups())
    code = {int(address, 16): line for address, line in re.findall(r"/\*([0-9a-f]{4,})\*/\s+(.*?);", text)}
    return binary.metadata, registers, stack, code


def innermost_multiplying_loops(code):
    jumps = {end: re.search(r"\bBRA\b.*0x([0-9a-f]+)", line) for end, line in code.items()}
    loops = [(int(jump[1], 16), end) for end, jump in jumps.items() if jump and int(jump[1], 16) < end]
    bodies = {(start, end): " ".join(code[at] for at in range(start, end, 16)) for start, end in loops}
    bodies = {loop: body for loop, body in bodies.items() if re.search(r"\bHG?MMA\b", body)}
    return [
        body
        for (start, end), body in bodies.items()
        if not any(start <= first and last <= end and (first, last) != (start, end) for first, last in bodies)
    ]


@pytest.mark.parametrize(
    ("capability", "tiling"),
    [(capability, tiling) for capability in SHARED_MEMORY for tiling in tilings_for(capability)],
    ids=lambda value: repr(getattr(value, "kernel", value)),
)
def test_a_tiling_fits_and_uses_the_tensor_cores(capability, tiling, tmp_path):
    metadata, registers, stack, code = compiled(tiling.kernel, capability, tmp_path)
    assert tiling.sharing * (metadata.shared + 1024) <= SHARED_MEMORY[capability]
    assert tiling.sharing * metadata.num_warps * 32 * (registers + -registers % 8) <= REGISTERS
    assert stack <= MOST_STACK_BYTES
    loops = innermost_multiplying_loops(code)
    assert loops
    for body in loops:
        assert not re.search(r"\b(STL|LDL)\b", body)
        assert ("HGMMA" if capability == 90 and tiling.rows >= 64 else "HMMA") in body
        assert tiling.is_resident or "LDGSTS" in body  # Loads run ahead of the products.


@pytest.mark.parametrize("capability", SHARED_MEMORY)
def test_the_moments_kernel_needs_registers_only(capability, tmp_path):
    metadata, _, stack, _ = compiled(MOMENTS, capability, tmp_path)
    assert (metadata.shared, stack) == (0, 0)


def test_the_disk_cache_does_not_depend_on_which_kernel_runs_first():
    script = "from diagcfm.kernels.mlp_tilings import *; print(sorted(k.cache_key for k in ({})))"
    keys = {
        subprocess.check_output([sys.executable, "-c", script.format(order)])
        for order in ("resident, streaming", "streaming, resident")
    }
    assert len(keys) == 1
