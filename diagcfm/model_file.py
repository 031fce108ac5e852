"""The model file: one safetensors file, described in docs/model-format.md."""

import hashlib
import json
import math
from collections.abc import Mapping
from dataclasses import asdict, fields
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from diagcfm.engine import Network
from diagcfm.errors import InputError
from diagcfm.files import PathLike, atomic_write, check_input
from diagcfm.flow.generator import FLOW_STEPS, Generator
from diagcfm.screening.calibration import Calibration
from diagcfm.screening.error_scale import ErrorScale
from diagcfm.screening.fences import Fences
from diagcfm.screening.knowledge import Knowledge
from diagcfm.screening.support import Cloud, Support
from diagcfm.screening.surrogate import Surrogate
from diagcfm.summary import FitSummary
from diagcfm.tables import Schema

__all__ = ["FORMAT_VERSION", "read_model", "write_model"]

FORMAT_VERSION = 1
_KEY = "diagcfm"
_CLOUDS = ("input_cloud", "condition_cloud", "label_cloud")


def write_model(model: Knowledge, summary: FitSummary, path: PathLike) -> None:
    """Write the file whole, or leave what was there."""
    generator, surrogate, support = model.generator, model.surrogate, model.support
    arrays = {
        **{
            f"calibration.{name}": getattr(surrogate.calibration, name)
            for name in ("predictions", "scales", "scores")
        },
        **{
            f"error_scale.{each.name}": getattr(surrogate.error_scale, each.name)
            for each in fields(ErrorScale)
        },
        **{
            f"rows.{name}": getattr(support, name)
            for name in ("designs", "conditions", "labels", "keys", "unseen_keys")
        },
        **{f"anchors.{name}": getattr(support, name).anchors for name in _CLOUDS},
        "fences.normals": support.fences.normals,
        "fences.limits": support.fences.limits,
    }
    samplers = [generator.sampler] if generator.sampler else []
    for kind, networks in (("flow", generator.flows), ("sampler", samplers), ("forward", surrogate.members)):
        for number, network in enumerate(networks):
            for depth, (weight, bias) in enumerate(zip(network.weights, network.biases, strict=True)):
                arrays |= {f"{kind}.{number}.{depth}.weight": weight, f"{kind}.{number}.{depth}.bias": bias}
    arrays = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    header = {
        "format_version": FORMAT_VERSION,
        "schema": json.loads(model.schema.to_json()),
        "summary": asdict(summary),
        "calibration_designs": surrogate.calibration.designs,
        "radii": {name: getattr(support, name).radius for name in _CLOUDS},
    }
    header["sha256"] = _digest(header, arrays)
    with atomic_write(path) as temporary:
        temporary.write_bytes(save(arrays, {_KEY: json.dumps(header)}))


def read_model(path: PathLike) -> tuple[Knowledge, FitSummary]:
    """The model in a file, checked before any of it is used."""
    source = check_input(path)
    try:
        with safe_open(source, "numpy") as file:
            metadata = file.metadata() or {}
            if _KEY not in metadata:
                raise InputError(f"{path} is a safetensors file, but not a diagcfm model.")
            header = json.loads(metadata[_KEY])
            if header["format_version"] > FORMAT_VERSION:
                raise InputError(
                    f"{path} has model format {header['format_version']}, but this diagcfm reads formats up "
                    f"to {FORMAT_VERSION}. Upgrade diagcfm to open it."
                )
            names = file.keys()
            arrays = {name: file.get_tensor(name) for name in names}
        if header.pop("sha256") != _digest(header, arrays):
            raise ValueError("its contents do not match their checksum")
        return _assemble(header, arrays)
    except SafetensorError as error:
        raise InputError(f"{path} is truncated, or is not a model file ({error}).") from error
    except InputError:
        raise
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError) as error:
        raise InputError(f"The model file {path} is damaged: {error}.") from error


def _digest(header: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> str:
    digest = hashlib.sha256(json.dumps(header).encode())
    for name in sorted(arrays):
        digest.update(f"{name}{arrays[name].shape}".encode())
        digest.update(arrays[name].tobytes())
    return digest.hexdigest()


def _assemble(header: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> tuple[Knowledge, FitSummary]:
    schema, summary = Schema.from_json(json.dumps(header["schema"])), FitSummary(**header["summary"])
    size, given, labels = schema.designs.width, schema.conditions.width, schema.labels.width

    def array(name: str, *shape: int | None, dtype: type = np.float32) -> np.ndarray:
        """None in the shape stands for any length but zero."""
        found = arrays[name]
        fits = all(
            have == want or (want is None and have) for have, want in zip(found.shape, shape, strict=True)
        )
        if not fits or found.dtype != dtype or not np.isfinite(found).all():
            raise ValueError(f"{name} has the wrong shape or values")
        return found

    def networks(kind: str, inputs: int, outputs: int) -> list[Network]:
        found: list[Network] = []
        while f"{(prefix := f'{kind}.{len(found)}')}.0.weight" in arrays:
            weights: list[np.ndarray] = []
            while (name := f"{prefix}.{len(weights)}.weight") in arrays:
                weights.append(array(name, None, len(weights[-1]) if weights else inputs))
            biases = [array(f"{prefix}.{depth}.bias", len(weight)) for depth, weight in enumerate(weights)]
            if len(biases[-1]) != outputs:
                raise ValueError(f"{prefix} has the wrong number of outputs")
            found.append(Network.silu(weights, biases))
        return found

    flows, samplers = (
        networks(kind, size + labels + given + 1, size + labels) for kind in ("flow", "sampler")
    )
    members, designs = networks("forward", size + given, labels), header["calibration_designs"]
    scales, kept = array("calibration.scales", None, labels), array("rows.labels", None, labels)
    radii = [float(header["radii"][name]) for name in _CLOUDS]
    if summary.sampler_steps not in range(1, FLOW_STEPS + 1) or designs not in range(2, len(scales) + 1):
        raise ValueError("a count is out of range")
    if len(members) < 2 or not flows or not all(0 < each < math.inf for each in (*radii, scales.min())):
        raise ValueError("a network or a scale is missing")
    str(summary)  # Raises if its fields are of the wrong kinds.

    error_scale = ErrorScale(
        array("error_scale.trend", labels, size + given + 1),
        array("error_scale.weights", 3, labels),
        array("error_scale.usual_variance", labels),
    )
    predictions, scores = (array(f"calibration.{name}", *scales.shape) for name in ("predictions", "scores"))
    calibration = Calibration(predictions, scales, scores, designs)
    clouds = [
        Cloud(array(f"anchors.{name}", None, width), radius)
        for name, width, radius in zip(_CLOUDS, (size + given, given, labels), radii, strict=True)
    ]
    rows = array("rows.designs", len(kept), size), array("rows.conditions", len(kept), given), kept
    keys = [array(name, len(arrays[name]), dtype=np.uint64) for name in ("rows.keys", "rows.unseen_keys")]
    fences = Fences(np.empty((0, size + given), np.float32), np.empty(0, np.float32))
    if count := len(arrays.get("fences.limits", ())):
        fences = Fences(array("fences.normals", count, size + given), array("fences.limits", count))
    with np.errstate(all="ignore"):
        unit = np.allclose(np.linalg.norm(fences.normals, axis=1), 1, atol=1e-3)
        if not unit or fences.beyond(np.hstack([rows[0][:1], rows[1][:1]])).any():
            raise ValueError("a fence does not fit the rows")
    known = Knowledge(
        schema,
        Generator(flows, labels, next(iter(samplers), None), summary.sampler_steps),
        Surrogate(members, error_scale, calibration),
        Support(*rows, keys[0], keys[1], clouds[0], clouds[1], clouds[2], fences),
    )
    return known, summary
