"""The networks and tasks that the CPU benchmark times, each with its exact answer."""

import functools
import itertools
from dataclasses import dataclass

import numpy as np
import torch

from diagcfm.engine import Activation, Network, compile_ensemble, compile_flow
from diagcfm.reference import ensembles, flows

SILU, LEAKY, RELU = Activation("silu"), Activation("leaky_relu", 0.01), Activation("leaky_relu", 0)
# name: (state size, hidden layers, activation)
SHAPES = {
    "4x128": (15, [128] * 4, SILU),
    "3x512": (15, [512] * 3, LEAKY),
    "4x1024": (192, [1024] * 4, LEAKY),
    "3x100": (7, [100] * 3, SILU),
    "300-200-333": (37, [300, 200, 333], RELU),
}
# name: (method, steps)
ROLLOUTS = {"Euler-30": ("euler", 30), "RK4-5": ("rk4", 5)}
TASKS = [*ROLLOUTS, "velocity", "ensemble"]
MEMBERS = 5
TIME = 0.5  # Of the single velocity step.


@functools.cache
def network(shape, extra_inputs, seed):
    """He-scaled weights keep each layer's signal of order 1, so that no rounding error is scaled away."""
    size, hidden, activation = SHAPES[shape]
    rng = np.random.default_rng(seed)
    pairs = list(itertools.pairwise([size + extra_inputs, *hidden, size]))
    weights = [rng.standard_normal((b, a), dtype=np.float32) * (2 / a) ** 0.5 for a, b in pairs]
    return Network(weights, [rng.normal(0, 0.1, b) for _, b in pairs], [activation] * len(hidden))


@dataclass(frozen=True)
class Work:
    """A task on a shape of network. Its result is the final state, the velocity or the members' mean."""

    shape: str
    task: str

    @property
    def networks(self):
        if self.task == "ensemble":
            return [network(self.shape, 0, seed) for seed in range(MEMBERS)]
        return [network(self.shape, 1, 0)]

    @property
    def method(self):
        return ROLLOUTS.get(self.task, (None, 1))[0]

    @property
    def steps(self):
        return ROLLOUTS.get(self.task, (None, 1))[1]

    @property
    def multiply_adds(self):
        """For one row."""
        weights = sum(weight.size for member in self.networks for weight in member.weights)
        return weights * self.steps * (4 if self.method == "rk4" else 1)

    def rows(self, count, seed=1):
        return np.random.default_rng(seed).standard_normal((count, SHAPES[self.shape][0]), dtype=np.float32)

    def compiled(self, precision):
        """diagcfm's public call."""
        if self.task == "ensemble":
            ensemble = compile_ensemble(self.networks, precision)
            return lambda x: ensemble(x)[0]
        flow, steps, method = compile_flow(self.networks[0], precision), self.steps, self.method
        if self.task == "velocity":
            return lambda x: flow.velocity(x, TIME)
        return lambda x: flow.integrate(x, None, steps, method)

    def modules(self, dtype=torch.float32):
        return [member.to_torch().to(dtype).requires_grad_(False) for member in self.networks]

    def eager(self, dtype=torch.float32):
        """The plain PyTorch reference, on tensors."""
        nets = self.modules(dtype)
        if self.task == "ensemble":
            return lambda x: ensembles.evaluate(nets, x)[0]
        if self.task == "velocity":
            return lambda x: flows.velocity(nets[0], x, TIME)
        return lambda x: flows.integrate(nets[0], x, None, self.steps, self.method)
