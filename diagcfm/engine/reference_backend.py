"""The backend that runs the plain PyTorch references, in float32 at either precision, on any device."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from diagcfm.engine.network import Network
from diagcfm.reference import ensembles, flows

__all__ = ["Ensemble", "Flow", "FlowEnsemble", "Mlp", "select_device"]


def select_device(given: torch.device | None) -> torch.device:
    return torch.device("cpu") if given is None else given


def _frozen(network: Network, device: torch.device) -> nn.Module:
    return network.to_torch().requires_grad_(False).to(device)


class Mlp:
    def __init__(self, network: Network, precision: str, device: torch.device) -> None:
        self.net = _frozen(network, device)

    def evaluate(self, x: Tensor) -> Tensor:
        return self.net(x)


class Flow(Mlp):
    def velocity(self, state: Tensor, t: float | Tensor, conditions: Tensor | None) -> Tensor:
        return flows.velocity(self.net, state, t, conditions)

    def integrate(
        self, state: Tensor, conditions: Tensor | None, steps: int, method: str, reverse: bool
    ) -> Tensor:
        return flows.integrate(self.net, state, conditions, steps, method, reverse)

    def synthesize(
        self, state: Tensor, labels: int, conditions: Tensor | None, steps: int, method: str
    ) -> tuple[Tensor, Tensor]:
        return flows.synthesize(self.net, state, labels, conditions, steps, method)


class Ensemble:
    def __init__(self, networks: Sequence[Network], precision: str, device: torch.device) -> None:
        self.nets = [_frozen(network, device) for network in networks]

    def evaluate(self, x: Tensor) -> tuple[Tensor, Tensor]:
        return ensembles.evaluate(self.nets, x)

    def jacobian(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        return ensembles.jacobian(self.nets, x)


class FlowEnsemble(Ensemble):
    def analyze(
        self, state: Tensor, conditions: Tensor | None, steps: int, method: str
    ) -> tuple[Tensor, Tensor]:
        return ensembles.analyze(self.nets, state, conditions, steps, method)
