"""Layers' arithmetic on float16 tensor cores.

With PARTS = 1, operands are rounded to float16. With PARTS = 2, each is the sum of a high and a low float16,
and three products give float32's accuracy at twice the rate of three TF32 products.
"""

import triton
import triton.language as tl
from diagcfm.kernels.mlp_packing import TOP_EXPONENT
from diagcfm.kernels.triton_launching import INTERPRETED, Block

HAS_ASSEMBLY = tl.constexpr(not INTERPRETED)


@triton.jit
def split(values: Block, PARTS: tl.constexpr) -> tuple[Block, Block, Block]:
    """Float16 tiles `high` and `low`, and a power of two for each row: values = (high + low) * scale.

    With one part there is no scaling, and only `high` has meaning.
    """
    if PARTS == 1:
        high = values.to(tl.float16)
        return high, high, tl.full([values.shape[0]], 1.0, tl.float32)
    else:
        largest = tl.max(tl.abs(values), axis=1).to(tl.int32, bitcast=True)
        exponent = tl.maximum((largest >> 23) - (TOP_EXPONENT - 1), 1)
        scaled = values * ((254 - exponent) << 23).to(tl.float32, bitcast=True)[:, None]
        high = scaled.to(tl.float16)
        low = (scaled - high.to(tl.float32)).to(tl.float16)
        return high, low, (exponent << 23).to(tl.float32, bitcast=True)


@triton.jit
def product(high: Block, low: Block, weights_high: Block, weights_low: Block, PARTS: tl.constexpr) -> Block:
    """(high + low) @ (weights_high + weights_low), in float32."""
    if PARTS == 1:
        return tl.dot(high, weights_high)
    else:
        # Tensor cores round each running sum towards zero, so the small terms go first, while it is small.
        return tl.dot(high, weights_high, tl.dot(high, weights_low, tl.dot(low, weights_high)))


@triton.jit
def activate(z: Block, silu: Block, slope: Block, PARTS: tl.constexpr) -> Block:
    """SiLU, or else LeakyReLU."""
    return _silu(z, PARTS) if silu else tl.where(z > 0, z, z * slope)


@triton.jit
def _silu(z: Block, PARTS: tl.constexpr) -> Block:
    # The special-function unit bounds narrow networks. One tanh is enough for float16, not for float32.
    if PARTS == 1:
        half = 0.5 * z
        return half * _tanh(half) + half
    else:
        return z * _reciprocal(1 + tl.exp2(z * -1.4426950408889634))


@triton.jit
def _tanh(x: Block) -> Block:
    if HAS_ASSEMBLY:
        return tl.inline_asm_elementwise("tanh.approx.f32 $0, $1;", "=f,f", [x], tl.float32, True, 1)
    else:
        return 2 / (1 + tl.exp(-2 * x)) - 1


@triton.jit
def _reciprocal(x: Block) -> Block:
    if HAS_ASSEMBLY:
        return tl.inline_asm_elementwise("rcp.approx.ftz.f32 $0, $1;", "=f,f", [x], tl.float32, True, 1)
    else:
        return 1 / x
