"""The Triton kernels beside eager PyTorch, and beside torch.compile replayed as one CUDA graph."""

import copy
import itertools
from typing import NamedTuple

import pytest
import torch
from torch import nn

import diagcfm
from diagcfm.reference import ensembles, flows, solvers

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

CHECKED_ROWS = 1000
LARGEST_ERRORS = {"float32": 3e-6, "fast": 3e-3}


class Work(NamedTuple):
    task: str  # A solver, "network" or "ensemble".
    inputs: int
    depth: int
    width: int
    outputs: int
    rows: int

    def __str__(self):
        task = {"euler": "Euler-30", "rk4": "RK4-10", "ensemble": "5 members"}.get(self.task, "one step")
        return f"{self.inputs}-{self.depth}x{self.width}-{self.outputs}, {task}, {self.rows:,} rows"

    @property
    def steps(self):
        return {"euler": 30, "rk4": 10}.get(self.task, 0)

    @property
    def is_small(self):
        return self.width <= 256

    def networks(self):
        """The product's networks use SiLU and the paper's LeakyReLU. He scaling keeps signals of order 1."""
        torch.manual_seed(0)
        for _ in range(5 if self.task == "ensemble" else 1):
            layers = []
            for sizes in itertools.pairwise([self.inputs, *[self.width] * self.depth, self.outputs]):
                layers += [nn.Linear(*sizes), nn.SiLU() if self.is_small else nn.LeakyReLU()]
                nn.init.kaiming_normal_(layers[-2].weight)
            yield nn.Sequential(*layers[:-1]).requires_grad_(False).cuda()


FLOWS = [(16, 4, 128, 15), (104, 4, 256, 103), (16, 3, 512, 15), (193, 4, 1024, 192)]
WORKS = [
    *(Work("euler", *flow, rows) for flow in FLOWS for rows in (20, 3000, 100_000)),
    Work("rk4", *FLOWS[0], 100_000),
    Work("network", 15, 3, 128, 15, 1_000_000),
    Work("ensemble", 12, 3, 128, 3, 1_000_000),
    Work("ensemble", 100, 3, 256, 3, 1_000_000),
]


def with_diagcfm(work, nets, precision):
    if work.task == "network":
        return diagcfm.compile_network(nets[0], precision)
    if work.task == "ensemble":
        ensemble = diagcfm.compile_ensemble(nets, precision)
        return lambda x: ensemble(x)[0]
    flow = diagcfm.compile_flow(nets[0], precision)
    return lambda x: flow.integrate(x, steps=work.steps, method=work.task)


class Cast(nn.Module):
    """A network in another type. As in diagcfm, the state and the results keep theirs."""

    def __init__(self, net, dtype):
        super().__init__()
        self.net, self.dtype = copy.deepcopy(net).to(dtype), dtype

    def forward(self, x):
        return self.net(x.to(self.dtype)).to(x.dtype)


def with_pytorch(work, nets, dtype, compiled=False):
    nets = [Cast(net, dtype) for net in nets]
    prepare = (lambda function: torch.compile(function, fullgraph=True, dynamic=False)) if compiled else _same
    if work.task == "network":
        return prepare(nets[0])
    if work.task == "ensemble":
        evaluate = prepare(lambda x: ensembles.evaluate(nets, x))
        return lambda x: evaluate(x)[0]

    rule, h = {"euler": solvers.euler_step, "rk4": solvers.rk4_step}[work.task], 1 / work.steps
    step = prepare(lambda x, t: rule(lambda state, time: flows.velocity(nets[0], state, time), x, t, h))
    # Kept on the GPU, so that no step waits for a copy.
    time_type = torch.promote_types(dtype, torch.float32)
    times = [torch.tensor(index * h, dtype=time_type, device="cuda") for index in range(work.steps)]

    def roll_out(x):
        for t in times:
            x = step(x, t)
        return x

    return roll_out


def _same(function):
    return function


def as_one_graph(function, x):
    """Stronger than mode="reduce-overhead": one replay covers all steps, and copies nothing in or out."""
    function(x)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        result = function(x)
    # The graph reads the function's weights, which must outlive it.
    return lambda keep=function: (graph.replay(), result)[1]


@pytest.mark.parametrize("precision", ["float32", "fast"])
@pytest.mark.parametrize("work", WORKS, ids=str)
def test_networks_on_the_gpu(compare, work, precision):
    nets = list(work.networks())
    x = torch.randn(work.rows, work.outputs if work.steps else work.inputs, device="cuda")
    exact = with_pytorch(work, nets, torch.float64)(x[-CHECKED_ROWS:].double())
    case = compare(
        f"{'Small' if work.is_small else 'Wide'} networks on the GPU",
        str(work),
        items=work.rows,
        error=lambda result: (result[-CHECKED_ROWS:] - exact).norm() / exact.norm(),
        synchronize=torch.cuda.synchronize,
        seconds=0.1,
    )
    ours = with_diagcfm(work, nets, precision)
    assert case.ours(precision, lambda: ours(x)).error < LARGEST_ERRORS[precision]

    eager = with_pytorch(work, nets, torch.float32)
    case.peer("eager float32", lambda: eager(x), tier="eager float32")
    name, dtype = ("float32", torch.float32) if precision == "float32" else ("float16", torch.float16)
    if precision == "fast":
        half = with_pytorch(work, nets, dtype)
        case.peer("eager float16", lambda: half(x), tier="eager float16")
    torch.compiler.reset()
    graph = as_one_graph(with_pytorch(work, nets, dtype, compiled=True), x)
    case.peer(f"compiled {name}", graph, tier="compiled")
