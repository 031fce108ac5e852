"""The first pass: draw candidates from the flow in chunks, score them cheaply, and keep the best."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from diagcfm.engine.arrays import Array
from diagcfm.engine.devices import Draws, join, on_device, smallest, to_host
from diagcfm.engine.threads import map_tasks
from diagcfm.flow.generator import Generator
from diagcfm.screening.goals import Goals
from diagcfm.screening.support import Support
from diagcfm.screening.surrogate import Surrogate
from diagcfm.tables import DesignSpace
from diagcfm.tables.scales import namespace

__all__ = ["Proposer", "best_of"]

# Values in a chunk's states. On a CPU its arrays stay in L2; a GPU needs enough to hide its launches.
_CPU_CHUNK_VALUES = 1 << 17
_GPU_CHUNK_VALUES = 1 << 25
_STEERING_ROUNDS = 2
# Zero-Deviation only orders candidates that lie equally well within their limits.
_TIE_BREAK = 1e-6
# A miss of one standard deviation costs as much as this many of the objective.
_MISS_PRICE = 30.0


@dataclass(frozen=True)
class Proposer:
    """Draws and scores candidates on one device, at one precision."""

    generator: Generator
    surrogate: Surrogate
    support: Support
    precision: str
    device: str

    def survivors(
        self,
        goal: Goals,
        candidates: int,
        keep: int,
        seed: tuple[int, ...],
        allowed: Callable[[np.ndarray], np.ndarray] | None,
    ) -> np.ndarray:
        """About `keep` legal designs for one goal: the best candidates, and the table's closest rows.

        Each chunk has its own random stream and chunks are merged in order, so threads change nothing.
        `allowed` is called in this thread only.
        """
        calibration = self.surrogate.calibration
        low, high = (ends[0] for ends in goal.aim(calibration.least_chosen_scale))
        rows = self._closest_rows(goal, low, high, candidates)
        targets = self.support.labels[rows].clip(low, high).clip(*self.support.label_range)
        arrays = [on_device(each, self.device) for each in (targets, low, high, goal.conditions[0])]
        on_gpu = self.device != "cpu" and allowed is None
        size = max((_GPU_CHUNK_VALUES if on_gpu else _CPU_CHUNK_VALUES) // self.generator.flow.outputs, 256)
        repeats = not goal.space.continuous.any()

        def screen(start: int) -> tuple[np.ndarray, np.ndarray]:
            count = min(size, candidates - start)
            designs, costs = self._chunk(goal, count, np.random.default_rng([*seed, start]), *arrays)
            chosen = best_of(designs, costs, count if allowed else keep, repeats)
            return to_host(designs[chosen]), to_host(costs[chosen])

        known = goal.space.snap(self.support.designs[rows[: keep // 4]])
        best, least = known[:0], np.zeros((0, 2 if goal.objective else 1), np.float32)
        for designs, costs in map_tasks(screen, range(0, candidates, size)):
            if allowed:
                permitted = allowed(designs)
                designs, costs = designs[permitted], costs[permitted]
            best, least = np.vstack([best, designs]), np.vstack([least, costs])
            if len(best) > 4 * keep:
                chosen = best_of(best, least, keep, repeats)
                best, least = best[chosen], least[chosen]
        return np.vstack([best[best_of(best, least, keep, repeats)], known])

    def _closest_rows(self, goal: Goals, low: np.ndarray, high: np.ndarray, candidates: int) -> np.ndarray:
        """The rows whose labels make plausible targets, best first. They fill in what the spec leaves free."""
        support, space, count = self.support, goal.space, max(candidates, 1024)
        designs, labels = support.designs[:count], support.labels[:count]
        distance = _miss(labels, low.astype(np.float32), high.astype(np.float32))
        distance += _miss(support.conditions[:count], goal.conditions, goal.conditions)
        if space.restricted.any():
            distance += _miss(designs, space.snap(designs), None)
        wanted = min(max(len(labels) // 32, 8), 256, len(labels))
        rows = np.flatnonzero(distance <= distance[smallest(distance, wanted)].max())
        rows = rows[distance[rows].argsort(kind="stable")]
        if goal.objective is None:
            return rows
        leaders = rows[goal.objective.value(designs[rows], labels[rows]).argsort(kind="stable")[:32]]
        leaders = np.resize(leaders[: max(len(rows) // 4, 1)], len(rows))
        return np.stack([leaders, rows], axis=1).ravel()

    def _chunk(
        self,
        goal: Goals,
        count: int,
        rng: np.random.Generator,
        targets: Array,
        low: Array,
        high: Array,
        given: Array,
    ) -> tuple[Array, Array]:
        """Legal designs, and their costs (count, rankings): by miss, and by objective if there is one."""
        draws, xp = Draws(rng, self.device), namespace(targets)
        noise, labels = draws.normal(count, self.generator.size), draws.rows_of(targets, count)
        designs, deviation = self._steered(goal.space, noise, labels, given)
        inputs = join(designs, xp.broadcast_to(given, (count, len(given)))) if len(given) else designs
        predicted = self.surrogate.scouts[self.precision](inputs)
        miss = _miss(predicted, low, high)
        costs = [miss + _TIE_BREAK * deviation]
        if goal.objective:
            costs.append(goal.objective.value(designs, predicted) + _MISS_PRICE * miss**0.5)
        return designs, xp.stack(costs, 1)

    def _steered(self, space: DesignSpace, noise: Array, labels: Array, given: Array) -> tuple[Array, Array]:
        """Legal designs whose free variables suit the restricted ones.

        Each noise coordinate mostly drives its own design coordinate. Moving it by what snapping would
        change makes the flow itself produce the required values, and adjust the rest to them.
        """
        for _ in range(_STEERING_ROUNDS if space.restricted.any() else 0):
            designs, _ = self.generator.synthesize(noise, labels, given, self.precision)
            noise = noise + (space.snap(designs) - designs) * on_device(space.restricted, self.device)
        designs, deviation = self.generator.synthesize(noise, labels, given, self.precision)
        return space.snap(designs), deviation


def best_of(designs: Array, costs: Array, keep: int, repeats: bool) -> Array:
    """The places of at most `keep` designs, shared among the rankings in `costs` (rows, rankings).

    If the designs have `repeats`, as wholly discrete ones do, each is taken once.
    """
    xp = namespace(costs)
    if repeats and len(designs):
        signature = (designs * xp.sin(xp.cumsum(xp.ones_like(designs[0]), 0))).sum(1)
        order = signature.argsort()
        copies = order[1:][(designs[order[1:]] == designs[order[:-1]]).all(1)]
        costs = costs + 0
        costs[copies] = np.inf
    rankings = [smallest(costs[:, index], keep // costs.shape[1]) for index in range(costs.shape[1])]
    chosen = rankings[0] if len(rankings) == 1 else xp.unique(xp.hstack(rankings))
    return chosen[costs[chosen, 0] < np.inf]


def _miss(values: Array, low: Array, high: Array | None) -> Array:
    """Each row's squared distance from the box, or from `low` if there is no `high`."""
    outside = values - (low if high is None else values.clip(low, high))
    return namespace(values).einsum("ij,ij->i", outside, outside)
