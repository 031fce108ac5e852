"""The way of a spec: propose, score, keep the best, refine, and vouch or abstain."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from diagcfm.engine.threads import map_tasks
from diagcfm.errors import InputError
from diagcfm.screening.goals import Goals, condition_table
from diagcfm.screening.proposals import Proposer, best_of
from diagcfm.screening.refinement import Judged, Refiner
from diagcfm.screening.selection import Choice, Selector
from diagcfm.screening.spec import Spec
from diagcfm.tables import DesignSpace, Schema

__all__ = ["Feasible", "Search"]

# From a table of designs and conditions to whether each can be built.
Feasible = Callable[[pd.DataFrame], object]

_SURVIVORS_PER_FINALIST = 4
# Finalists refined together: enough to hide Python's overhead when specs are many.
_BLOCK_FINALISTS = 1024


@dataclass(frozen=True)
class Search:
    """Searches `candidates` designs for each spec."""

    schema: Schema
    proposer: Proposer
    selector: Selector
    candidates: int
    seed: int
    feasible: Feasible | None = None

    @property
    def finalists(self) -> int:
        """How many designs of each spec are refined."""
        return max(4 * self.selector.n, min(max(self.candidates // 64, 8), 256))

    def run(self, specs: Sequence[Spec]) -> Iterator[tuple[list[int], DesignSpace, list[Choice]]]:
        """Blocks of specs that share a design space: their places, the space, and the choice for each."""
        alike: dict[object, list[int]] = {}
        for place, spec in enumerate(specs):
            alike.setdefault(Goals.kind(spec), []).append(place)
        size = max(_BLOCK_FINALISTS // self.finalists, 1)
        blocks = (
            each[start : start + size] for each in alike.values() for start in range(0, len(each), size)
        )
        # A user's function need not be safe in threads.
        return iter((map if self.feasible else map_tasks)(partial(self._block, specs), blocks))

    def _block(
        self, all_specs: Sequence[Spec], places: list[int]
    ) -> tuple[list[int], DesignSpace, list[Choice]]:
        specs = [all_specs[place] for place in places]
        surrogate, support = self.proposer.surrogate, self.proposer.support
        goals = Goals.encode(specs, self.schema, support, surrogate.calibration, self.selector.confidence)
        allowed = self.feasible and partial(self._allowed, goals.space, condition_table(specs, self.schema))
        refiner = Refiner(surrogate, support, allowed)
        singles = [goals[row : row + 1] for row in range(len(specs))]

        keep = _SURVIVORS_PER_FINALIST * self.finalists
        survivors = [
            self.proposer.survivors(
                goal, self.candidates, keep, (self.seed, place), allowed and partial(allowed, specs=goal.spec)
            )
            for goal, place in zip(singles, places, strict=True)
        ]
        owners = np.repeat(goals.spec, [len(designs) for designs in survivors])
        judged = refiner.judge(np.vstack(survivors), goals[owners])
        costs = self._costs(judged, goals)
        best = np.hstack(
            [
                rows.start + best_of(judged.designs[rows], costs[rows], self.finalists, repeats=True)
                for rows in _runs(owners, len(specs))
            ]
        )
        finalists, owners = judged[best], owners[best]
        refiner.refine(finalists, goals[owners])
        each = zip(specs, singles, _runs(owners, len(specs)), strict=True)
        return (
            places,
            goals.space,
            [self.selector.choose(spec, goal, finalists[rows]) for spec, goal, rows in each],
        )

    def _costs(self, judged: Judged, goals: Goals) -> np.ndarray:
        """The survivors' rankings (rows, 1 or 2). Untrusted designs come last."""
        doubt = np.linalg.norm(judged.own_scale / self.selector.calibration.usual_scale, axis=1)
        # Refinement removes a small miss, but not doubt.
        costs = [judged.miss * (0.1 if goals.space.continuous.any() else 1) + doubt]
        if goals.objective:
            costs.append(goals.objective.value(judged.designs, judged.labels) + judged.miss)
        places = np.stack(costs, axis=1).argsort(axis=0, kind="stable").argsort(axis=0)
        return (places + len(places) * ~judged.trusted[:, None]).astype(float)

    def _allowed(
        self, space: DesignSpace, conditions: pd.DataFrame, designs: np.ndarray, specs: np.ndarray
    ) -> np.ndarray:
        assert self.feasible is not None
        if not len(designs):
            return np.zeros(0, bool)
        given = conditions.iloc[np.broadcast_to(specs, len(designs))].reset_index(drop=True)
        answer = np.asarray(self.feasible(space.decode(designs).join(given)))
        if answer.shape != (len(designs),) or answer.dtype != bool:
            raise InputError(
                f"feasible must return True or False for each of the {len(designs)} rows that it is given, "
                f"not {answer.dtype} values of shape {answer.shape}."
            )
        return answer


def _runs(owners: np.ndarray, count: int) -> list[slice]:
    """The rows of each owner from 0 to `count` - 1, given in order."""
    edges = np.searchsorted(owners, np.arange(count + 1)).tolist()
    return [slice(edges[owner], edges[owner + 1]) for owner in range(count)]
