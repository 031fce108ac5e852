"""The paper's thin-film task, and the peers that the thin-film benchmarks run beside."""

import numpy as np
import torch

from diagcfm.reference import film as reference

WAVELENGTHS = np.linspace(400, 800, 64)
INDEX = np.resize([1.45, 2.3], 128)
SUBSTRATE = 1.5
# Errors are taken over this many stacks, which the reference computes in a moment.
CHECKED = 256


def random_stacks(count, layers=128, dtype=np.float32):
    return np.random.default_rng(0).uniform(10, 300, (count, layers)).astype(dtype)


def rms_error(thickness, index, wavelength, **options):
    """A function from a contender's R, for the first so many stacks, to its rms error."""
    arguments = (torch.as_tensor(part).cpu() for part in (thickness[:CHECKED], index, wavelength))
    exact = reference.spectrum(*arguments, **options)[0]

    def error(found):
        found = torch.as_tensor(found[:CHECKED]).cpu()
        return (found - exact[: len(found)]).square().mean().sqrt()

    return error


def _with_media(thickness, index, columns):
    layers = np.broadcast_to(index.reshape(len(index), -1), (len(index), columns))
    media = np.vstack([np.ones(columns), layers, np.full(columns, SUBSTRATE)]).astype(complex)
    return np.pad(thickness.astype(float), ((0, 0), (1, 1)), constant_values=np.inf), media


def tmm_fast_call(thickness, index, wavelength, angle_deg=0.0, polarization="s"):
    import tmm_fast

    depths, media = _with_media(thickness, index, len(wavelength))
    arguments = np.tile(media, (len(depths), 1, 1)), depths * 1e-9, np.radians([angle_deg]), wavelength * 1e-9
    return lambda: tmm_fast.coh_tmm(polarization, *arguments)["R"].reshape(len(depths), -1)


def tmm_faster_call(thickness, index, wavelength, angle_deg=0.0, polarization="s"):
    """It takes one stack a call, and always computes both polarizations."""
    import tmm_faster

    depths, media = _with_media(thickness, index, len(wavelength))
    media, key = np.ascontiguousarray(media.T), f"R_{polarization}"
    return lambda: np.array(
        [np.ravel(tmm_faster.calc_coherent(media, stack, [angle_deg], wavelength)[key]) for stack in depths]
    )


def _layer(e_re, e_im, h_re, h_im, thickness, rate, n):
    phase = thickness[:, None] * rate
    cos, sin = torch.cos(phase), torch.sin(phase)
    over, times = sin / n, sin * n
    return (
        cos * e_re + over * h_im,
        cos * e_im - over * h_re,
        cos * h_re + times * e_im,
        cos * h_im - times * e_re,
    )


def torch_call(thickness, index, wavelength, compiled, layers_fused=1):
    """Lossless layers at normal incidence, in real float32 arithmetic, with `layers_fused` to a step."""
    thickness = torch.as_tensor(thickness).T.contiguous()
    n = torch.tensor(index, dtype=torch.float32, device=thickness.device)
    rates = torch.tensor(2 * np.pi * index[:, None] / wavelength).to(n)

    def step(fields, *layers):
        for layer in zip(*layers, strict=True):
            fields = _layer(*fields, *layer)
        return fields

    if compiled:
        torch.compiler.reset()
        step = torch.compile(step, dynamic=False, fullgraph=True)
    groups = [
        [part.clone() for part in group]
        for group in zip(*(each.flip(0).split(layers_fused) for each in (thickness, rates, n)), strict=True)
    ]

    def call():
        fields = tuple(
            n.new_full((thickness.shape[1], len(wavelength)), value) for value in (1, 0, SUBSTRATE, 0)
        )
        for group in groups:
            fields = step(fields, *group)
        e_re, e_im, h_re, h_im = fields
        return ((e_re - h_re) ** 2 + (e_im - h_im) ** 2) / ((e_re + h_re) ** 2 + (e_im + h_im) ** 2)

    return call
