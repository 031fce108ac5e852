"""The physics of a thin-film stack: the one copy that the CPU and CUDA kernels both compile.

A layer of admittance Y = 1/Z and phase thickness delta carries the tangential fields (u, iw) from its
substrate side to its ambient side:

    u' = cos(delta) u + Z sin(delta) w
    w' = cos(delta) w - Y sin(delta) u

The matrix is real when the layer is lossless. A real factor common to its cosine and sine cancels in R, so
both come from the two halves of a rational function and nothing is divided; T needs the product of the
squared factors, which is called the gain here. Complex numbers are (real, imaginary) pairs, and a "number" is
a scalar on the GPU and a vector of lanes on the CPU. Constants come from a `Precision`, because a Python
literal would turn the GPU's float32 into float64.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

Number = Any
Complex = tuple[Number, Number]
Numbers = Any  # anything indexed by an integer

# A table is (blocks of wavelengths, entries, BLOCK). The constant stride makes each entry's address an
# immediate offset; it is one warp wide, and a multiple of every CPU's lanes.
BLOCK = 32
# The first entries: the admittances of the ambient and of the substrate.
AMBIENT, SUBSTRATE_RE, SUBSTRATE_IM, FIRST_MATERIAL = (BLOCK * entry for entry in range(4))
# Each material's entries: half turns of phase and halvings of intensity per nm, Y and Z.
PHASE, Y_RE, Z_RE, DECAY, Y_IM, Z_IM, MATERIAL_SIZE = (BLOCK * entry for entry in range(7))

# What `respond` computes. Each mode gives R; the last two leave a derivative in the trace.
ONLY_R, R_AND_T, SLOPES_OF_R, SLOPES_OF_T = range(4)
# Numbers kept for each layer between the two passes of a derivative. The first ends up as the derivative.
TRACE_PER_LAYER = 4


class Precision(NamedTuple):
    """The constants of one floating-point type. Polynomials are in x^2, highest power first."""

    cosine: tuple  # x * sine(x^2) / cosine(x^2) = tan(pi x) for |x| <= 1/2
    sine: tuple
    cosh: tuple  # x * sinh(x^2) / cosh(x^2) = tanh(x ln(2) / 2) for |x| <= 1/2, and cosh(0) = 1/2
    sinh: tuple
    four: Number
    pi: Number
    half_ln2: Number
    tiny: Number


def _precision(real: type, cosine: list, sine: list, cosh: list, sinh: list) -> Precision:
    """`cosh` and `sinh` are the integer coefficients of a Pade approximant of tanh, lowest power first."""
    half_ln2 = math.log(2) / 2
    norm = 2 * cosh[0]
    return Precision(
        cosine=tuple(map(real, cosine)),
        sine=tuple(map(real, sine)),
        cosh=tuple(real(c * half_ln2 ** (2 * i) / norm) for i, c in enumerate(cosh))[::-1],
        sinh=tuple(real(c * half_ln2 ** (2 * i + 1) / norm) for i, c in enumerate(sinh))[::-1],
        four=real(4),
        pi=real(math.pi),
        half_ln2=real(half_ln2),
        tiny=real(16 * np.finfo(real).tiny),
    )


# The tangents are interpolated at Chebyshev nodes; their angles are within 2e-8 and 6e-16 of pi x.
PRECISIONS = {
    "float32": _precision(
        np.float32,
        cosine=[1.0, -2.769762815610172, 0.629940713092389],  # the leading 1 turns a multiply into an add
        sine=[0.21847113835711476, -2.190777937299385, 1.9790173387506642],
        cosh=[15, 6],
        sinh=[15, 1],
    ),
    "float64": _precision(
        np.float64,
        cosine=[0.00487764090772016, -0.30288507781725166, 2.506928999904727, -4.607878145751784, 1.0],
        sine=[-0.054933852194121405, 1.0539928016101703, -4.140650571227593, 3.141592653589776],
        cosh=[945, 420, 15],
        sinh=[945, 105, 1],
    ),
}


def nearest_integer(x: Number) -> Number:
    """x rounded, in its own type. Each kernel supplies the compiled form."""
    return np.rint(x)


def power_of_two(x: Number) -> Number:
    """2^x for a whole x <= 0. Each kernel supplies the compiled form."""
    return np.exp2(x)


@register_jitable
def _times(a: Complex, b: Complex) -> Complex:
    return a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]


@register_jitable
def _plus_product(total: Complex, a: Complex, b: Complex) -> Complex:
    return total[0] + a[0] * b[0] - a[1] * b[1], total[1] + a[0] * b[1] + a[1] * b[0]


@register_jitable
def _minus_product(total: Complex, a: Complex, b: Complex) -> Complex:
    return total[0] - a[0] * b[0] + a[1] * b[1], total[1] - a[0] * b[1] - a[1] * b[0]


@register_jitable
def _scaled(a: Complex, factor: Number) -> Complex:
    return a[0] * factor, a[1] * factor


@register_jitable
def _reciprocal(a: Complex, one: Number, precision: Precision) -> Complex:
    scale = one / max(max(abs(a[0]), abs(a[1])), precision.tiny)
    re, im = _scaled(a, scale)
    return _scaled((re, -im), scale / max(re * re + im * im, one))


@register_jitable
def _polynomial(coefficients: tuple, x: Number) -> Number:
    value = coefficients[0] * x + coefficients[1]
    for i in range(2, len(coefficients)):
        value = value * x + coefficients[i]
    return value


@register_jitable
def _circular(half_turns: Number, precision: Precision) -> tuple[Number, Number]:
    """The cosine and sine of pi * half_turns, times one factor of either sign."""
    x = half_turns - nearest_integer(half_turns)
    square = x * x
    return _polynomial(precision.cosine, square), x * _polynomial(precision.sine, square)


@register_jitable
def _hyperbolic(halvings: Number, one: Number, precision: Precision) -> tuple[Number, Number, Number]:
    """The cosh and sinh of halvings * ln(2) / 2, times a factor that keeps them under 1; and its square."""
    whole = nearest_integer(halvings)
    x = halvings - whole
    square = x * x
    even, odd = _polynomial(precision.cosh, square), x * _polynomial(precision.sinh, square)
    left = power_of_two(-whole)
    return (
        (one + left) * even + (one - left) * odd,
        (one - left) * even + (one + left) * odd,
        precision.four * left * (even * even - odd * odd),
    )


@register_jitable
def _cross(
    u: Complex,
    w: Complex,
    thickness: Number,
    table: Numbers,
    row: int,
    lossless: bool,
    one: Number,
    precision: Precision,
) -> tuple[Complex, Complex, Number]:
    """The fields on the other side of a layer, and the square of the factor that they have picked up."""
    cos, sin = _circular(thickness * table[row + PHASE], precision)
    gain = cos * cos + sin * sin
    y_re, z_re = table[row + Y_RE], table[row + Z_RE]
    if lossless:
        # Gauss's three-product form: many CPUs add beside their multipliers, which are the limit here.
        of_w, of_u = z_re * sin - cos, y_re * sin + cos
        shared = _scaled((u[0] + w[0], u[1] + w[1]), cos)
        return (
            (of_w * w[0] + shared[0], of_w * w[1] + shared[1]),
            (shared[0] - of_u * u[0], shared[1] - of_u * u[1]),
            gain,
        )
    cosh, sinh, loss = _hyperbolic(thickness * table[row + DECAY], one, precision)
    cosine, sine = (cos * cosh, -sin * sinh), (sin * cosh, cos * sinh)
    return (
        _plus_product(_times(cosine, u), _times(sine, (z_re, table[row + Z_IM])), w),
        _minus_product(_times(cosine, w), _times(sine, (y_re, table[row + Y_IM])), u),
        gain * loss,
    )


@register_jitable
def _normalised(u: Complex, w: Complex, one: Number, precision: Precision) -> tuple[Complex, Complex, Number]:
    # Behind an opaque layer a guided mode can cancel to exactly zero; `tiny` leaves a field to reflect.
    u = u[0] + precision.tiny, u[1]
    scale = one / max(max(abs(u[0]), abs(u[1])), max(abs(w[0]), abs(w[1])))
    return _scaled(u, scale), _scaled(w, scale), scale


@register_jitable
def _sensitivity(
    of_u: Complex, of_w: Complex, table: Numbers, row: int, lossless: bool, precision: Precision
) -> Complex:
    """(Y of_u + Z of_w) times the layer's phase per nm."""
    rate, y_re, z_re = precision.pi * table[row + PHASE], table[row + Y_RE], table[row + Z_RE]
    if lossless:
        return _scaled((y_re * of_u[0] + z_re * of_w[0], y_re * of_u[1] + z_re * of_w[1]), rate)
    total = _plus_product(_times((y_re, table[row + Y_IM]), of_u), (z_re, table[row + Z_IM]), of_w)
    return _times(total, (rate, precision.half_ln2 * table[row + DECAY]))


@register_jitable
def _sweep(
    thickness: Numbers,
    table: Numbers,
    rows: Numbers,
    interval: int,
    lossless: bool,
    mode: int,
    trace: Numbers,
    one: Number,
    precision: Precision,
) -> tuple[Complex, Complex, Number]:
    """The fields at the ambient of a wave in the substrate, and that wave's flux on the same scale."""
    u = one, one - one
    w = one * table[SUBSTRATE_IM], -one * table[SUBSTRATE_RE]
    flux = one * table[SUBSTRATE_RE]
    # While loops and unsigned indices compile to far fewer integer instructions than ranges that count down.
    layer = len(rows)
    while layer > 0:
        first = max(layer - interval, 0)
        while layer > first:
            layer -= 1
            row, at = rows[np.uintp(layer)], TRACE_PER_LAYER * layer
            if mode == SLOPES_OF_R:
                trace[at], trace[at + 1] = _sensitivity(
                    _times(u, u), _times(w, w), table, row, lossless, precision
                )
            elif mode == SLOPES_OF_T:
                trace[at], trace[at + 1] = u
                trace[at + 2], trace[at + 3] = w
            u, w, gain = _cross(u, w, thickness[np.uintp(layer)], table, row, lossless, one, precision)
            flux = flux * gain
            if mode == SLOPES_OF_R:
                trace[at + 2] = gain
        u, w, scale = _normalised(u, w, one, precision)
        flux = min(flux * scale * scale, precision.four)  # Normalised fields cannot carry more.
        if mode == SLOPES_OF_R:
            trace[TRACE_PER_LAYER * first + 2] = trace[TRACE_PER_LAYER * first + 2] * scale * scale
    return u, w, flux


@register_jitable
def _finish_slopes_of_r(weight: Complex, layers: int, trace: Numbers) -> None:
    """The Wronskian of the field and its change is conserved, so the gains alone carry it outwards."""
    for at in range(0, TRACE_PER_LAYER * layers, TRACE_PER_LAYER):
        weight = _scaled(weight, trace[at + 2])
        trace[at] = weight[0] * trace[at] - weight[1] * trace[at + 1]


@register_jitable
def _finish_slopes_of_t(
    transmittance: Number,
    thickness: Numbers,
    table: Numbers,
    rows: Numbers,
    lossless: bool,
    trace: Numbers,
    one: Number,
    precision: Precision,
) -> None:
    """T is 1 / |incident|^2, and incident = b u + a w at any depth if (a, b) is carried inwards."""
    zero = one - one
    a, b = (zero, one), (one * table[AMBIENT], zero)
    for layer in range(len(rows)):
        row, at = rows[layer], TRACE_PER_LAYER * layer
        a, b, _ = _cross(a, b, thickness[layer], table, row, lossless, one, precision)
        a, b, _ = _normalised(a, b, one, precision)
        u, w = (trace[at], trace[at + 1]), (trace[at + 2], trace[at + 3])
        change = _sensitivity(_times(a, u), _times((-b[0], -b[1]), w), table, row, lossless, precision)
        incident = _plus_product(_times(b, u), a, w)
        weight = _scaled(_reciprocal(incident, one, precision), transmittance + transmittance)
        trace[at] = weight[0] * change[0] - weight[1] * change[1]


@register_jitable
def respond(
    thickness: Numbers,
    table: Numbers,
    rows: Numbers,
    interval: int,
    lossless: bool,
    mode: int,
    trace: Numbers,
    one: Number,
    precision: Precision,
) -> tuple[Number, Number]:
    """R and T of one stack at one wavelength. The compiler drops what `mode` and the caller leave unused.

    `table` starts at the wavelength's first entry, `rows[j]` is where the entries of layer j start in it,
    and `one` is 1 as a number. The derivative by the thickness of layer j is left in
    `trace[TRACE_PER_LAYER * j]`.
    """
    u, w, flux = _sweep(thickness, table, rows, interval, lossless, mode, trace, one, precision)
    ambient = table[AMBIENT]
    inverse = _reciprocal((ambient * u[0] - w[1], ambient * u[1] + w[0]), one, precision)
    r = _times((ambient * u[0] + w[1], ambient * u[1] - w[0]), inverse)
    entering = _scaled(inverse, precision.four * ambient)
    reflectance = min(r[0] * r[0] + r[1] * r[1], one)
    transmittance = min(flux * (entering[0] * inverse[0] + entering[1] * inverse[1]), one)
    if mode == SLOPES_OF_R:
        _finish_slopes_of_r(_times(_times((r[1], r[0]), entering), inverse), len(rows), trace)
    elif mode == SLOPES_OF_T:
        _finish_slopes_of_t(transmittance, thickness, table, rows, lossless, trace, one, precision)
    return reflectance, transmittance
