"""Problems with an exact answer, for examples, tests and benchmarks."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from diagcfm.errors import InputError
from diagcfm.maps.formula import FormulaMap

__all__ = ["PROBLEMS", "Problem", "dtlz2"]


@dataclass(frozen=True)
class Problem:
    """An exact map from designs x1, x2, ... in the unit cube to labels y1, y2, ...

    Calling it on a table of designs gives their labels, so it can serve as a simulator.
    """

    size: int
    function: Callable[[np.ndarray], np.ndarray]
    draw: Callable[[np.random.Generator, tuple[int, int]], np.ndarray] = np.random.Generator.random
    jacobian: Callable[[np.ndarray], np.ndarray] | None = None

    @property
    def designs(self) -> list[str]:
        return _numbered("x", self.size)

    @property
    def labels(self) -> list[str]:
        return _numbered("y", self.function(np.zeros((1, self.size))).shape[1])

    def __call__(self, designs: pd.DataFrame) -> pd.DataFrame:
        labels = self.function(designs[self.designs].to_numpy(float))
        return pd.DataFrame(labels, index=designs.index, columns=self.labels)

    def table(self, rows: int, seed: int = 0) -> pd.DataFrame:
        """Random designs with their labels."""
        designs = self.draw(np.random.default_rng(seed), (rows, self.size))
        frame = pd.DataFrame(designs, columns=self.designs)
        return frame.join(self(frame))

    def forward_map(self) -> FormulaMap:
        """The exact counterpart of `Model.forward_map`."""
        if self.jacobian is None:
            raise InputError("This problem has no Jacobian, and so no forward map. DTLZ2 has one.")
        return FormulaMap(self.designs, self.labels, self.function, self.jacobian)


def _numbered(prefix: str, count: int) -> list[str]:
    return [f"{prefix}{number + 1}" for number in range(count)]


def dtlz2(size: int = 12, objectives: int = 3) -> Problem:
    """DTLZ2 (Deb et al., 2005), with designs drawn so that its distance function is uniform on [0, 2]."""
    parts = (partial(each, angles=objectives - 1) for each in (_dtlz2, _stratified, _dtlz2_jacobian))
    return Problem(size, *parts)


def _dtlz2(x: np.ndarray, angles: int) -> np.ndarray:
    radius = 1 + np.square(x[:, angles:] - 0.5).sum(axis=1, keepdims=True)
    angle = np.pi / 2 * x[:, :angles]
    cosines = np.pad(np.cos(angle).cumprod(axis=1), ((0, 0), (1, 0)), constant_values=1)
    sines = np.pad(np.sin(angle), ((0, 0), (0, 1)), constant_values=1)
    return radius * (cosines * sines)[:, ::-1]


def _dtlz2_jacobian(x: np.ndarray, angles: int) -> np.ndarray:
    """An angle enters each label through at most one sine or cosine, whose slope is a quarter turn on."""
    turns = np.r_[np.eye(angles, x.shape[1]), -np.eye(angles, x.shape[1])]
    turned = _dtlz2((x[:, None] + turns).reshape(-1, x.shape[1]), angles).reshape(-1, 2, angles, angles + 1)
    by_angle = np.pi / 4 * (turned[:, 0] - turned[:, 1])
    by_distance = 2 * (x[:, angles:, None] - 0.5) * _dtlz2(x[:, :angles], angles)[:, None]
    return np.concat([by_angle, by_distance], axis=1).mT


def _stratified(rng: np.random.Generator, shape: tuple[int, int], angles: int) -> np.ndarray:
    """A flat Dirichlet shares the distance among the variables, which are then clipped to the cube."""
    rows, size = shape
    squares = rng.uniform(0, 2, (rows, 1)) * rng.dirichlet(np.ones(size - angles), rows)
    offsets = np.sqrt(squares) * rng.choice([-1, 1], squares.shape)
    return np.hstack([rng.random((rows, angles)), np.clip(0.5 + offsets, 0, 1)])


def _branches(x: np.ndarray) -> np.ndarray:
    """Each pair of labels has up to six separate families of solutions."""
    return np.stack([np.sin(3 * np.pi * x[:, 0]) + 0.5 * x[:, 2], (2 * x[:, 1] - 1) ** 2 + 0.2 * x[:, 3]], 1)


def _jump(x: np.ndarray) -> np.ndarray:
    """y1 leaps across a slanted plane, and takes no value between 1 and 1.5."""
    beyond = x[:, 0] + 0.5 * x[:, 1] > 0.75
    return np.stack([x[:, 1] * x[:, 2] + 1.5 * beyond, x[:, 3] + x[:, 0] * x[:, 4]], 1)


def _bubble(x: np.ndarray) -> np.ndarray:
    """Both labels leap at the surface of a ball, in opposite directions."""
    inside = np.square(x[:, :3] - 0.4).sum(axis=1) < 0.2
    return np.stack([x[:, 0] + x[:, 3] ** 2 - 0.8 * inside, x[:, 1] * (1 + inside) + 0.5 * x[:, 4]], 1)


def _reactor(x: np.ndarray) -> np.ndarray:
    """A tube reactor's pressure drop and conversion, which span decades. The conversion ends at 1."""
    radius, length, flow = (10 ** (1.3 * x[:, :3] - 1)).T
    rate = 1e6 * np.exp(-6000 / (280 + 170 * x[:, 3]))
    drop = flow * length / radius**4 * (1 + 0.02 * flow / radius)
    return np.stack([drop, -np.expm1(-rate * radius**2 * length / flow)], 1)


def _decades(x: np.ndarray) -> np.ndarray:
    """A spring's fatigue life and natural frequency, over about eighteen and four decades."""
    wire, coil, turns, load = (10 ** (x[:, :4] - 1)).T
    stress = load * coil / wire**3 * (1 + 0.5 * wire / (wire + coil))
    return np.stack([1e12 * stress ** -(3 + x[:, 4]), 400 * wire / (coil**2 * turns)], 1)


PROBLEMS = {
    "dtlz2": dtlz2(),
    "branches": Problem(4, _branches),
    "jump": Problem(5, _jump),
    "bubble": Problem(5, _bubble),
    "reactor": Problem(4, _reactor),
    "decades": Problem(5, _decades),
}
