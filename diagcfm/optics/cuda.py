"""Runs the thin-film CUDA kernel on PyTorch's tensors, in PyTorch's stream."""

import importlib.util
import warnings
from typing import Any

import torch

from diagcfm.errors import InputError
from diagcfm.kernels.film_table import Table
from diagcfm.optics import inputs
from diagcfm.optics.film import Film, Response

__all__ = ["respond_on_gpu"]


def respond_on_gpu(film: Film, thickness_nm: torch.Tensor, table: Table, mode: int) -> Response:
    """`Film.respond` for one table and a contiguous CUDA tensor."""
    if importlib.util.find_spec("numba_cuda") is None:
        raise InputError("Thin films on a GPU need the numba-cuda package, which the `gpu` extra installs.")
    from diagcfm.kernels import film_cuda

    response = Response(*map(thickness_nm.new_empty, film.shapes(tuple(thickness_nm.shape), mode)))
    if not response.reflectance.numel():
        return response
    if film.layers:
        low, high = torch.stack(torch.aminmax(thickness_nm)).tolist()
        if not (low >= 0 and high <= inputs.THICKEST_NM):
            inputs.refuse_thickness(thickness_nm.numpy(force=True))

    cuda, device = film_cuda.cuda, thickness_nm.device
    values = torch.from_numpy(table.values).to(device)
    rows = torch.from_numpy(table.rows).to(device)
    trace = thickness_nm.new_empty(film_cuda.trace_shape(response.reflectance.numel(), film.layers, mode))

    def array(tensor: torch.Tensor) -> Any:
        return cuda.as_cuda_array(tensor, sync=False)

    # Numba adopts the current context, which this makes the tensor's.
    with torch.cuda.device(device), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "(?s).*Grid size")  # A small batch is the caller's choice.
        film_cuda.launch(
            *(table.precision, table.lossless, mode),
            cuda.external_stream(torch.cuda.current_stream().cuda_stream),
            *(array(thickness_nm.view(-1)), array(values), array(rows)),
            *(table.block_size, table.interval, film.columns),
            *(array(part.view(-1)) for part in response),
            array(trace),
        )
    return response
