"""Stacks and yardsticks that the thin-film tests share."""

import numpy as np
import torch

from diagcfm.reference import film as reference

PAPER_WAVELENGTHS = np.linspace(400, 800, 64)


def paper_index(layers=128):
    return np.resize([1.45, 2.3], layers)


def random_film(seed, stacks, layers, columns, absorbing, polarization="p"):
    """The arguments and options of dispersive stacks at an angle."""
    random = np.random.default_rng(seed)
    index = random.uniform(1.3, 2.6, (layers, columns)).astype(complex)
    if absorbing:
        index += 1j * random.uniform(0, 0.7, (layers, columns)) ** 3
    options = {
        "ambient": random.uniform(1, 1.2, columns),
        "substrate": random.uniform(1, 2, columns) + 1j * random.uniform(0, 1, columns),
        "angle_deg": random.uniform(10, 70),
        "polarization": polarization,
    }
    return (random.uniform(0, 300, (stacks, layers)), index, random.uniform(400, 800, columns)), options


def reference_response(thickness, index, wavelength, **options):
    """R, T, dR and dT by the PyTorch reference and its autograd. The derivatives are (stacks, W, layers)."""
    columns = len(wavelength)
    # A copy of each stack for each wavelength: one backward pass then gives the whole Jacobian.
    copies = torch.tensor(
        np.repeat(thickness[:, None], columns, axis=1), dtype=torch.float64
    ).requires_grad_()
    both = reference.spectrum(copies, torch.tensor(index), torch.tensor(wavelength), **options)
    values = [part.diagonal(dim1=1, dim2=2) for part in both]
    slopes = [torch.autograd.grad(part.sum(), copies, retain_graph=True)[0] for part in values]
    return [part.detach().numpy() for part in (*values, *slopes)]
