"""Tasks on a user's executor or Dask client, whose workers keep the model once they have it."""

import hashlib
import pickle
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent import futures
from dataclasses import dataclass
from typing import Any, TypeVar

from diagcfm.errors import InputError
from diagcfm.screening.knowledge import Knowledge

__all__ = ["Parcel", "Workers", "as_completed", "check_executor", "submit"]

Item = TypeVar("Item")
Result = TypeVar("Result")

# Enough tasks in flight for a thousand workers; each result is some kilobytes.
_MOST_IN_FLIGHT = 2048
_MODELS_KEPT = 4
_received: dict[str, Knowledge] = {}


def check_executor(executor: Any) -> None:
    """Refuse what cannot run tasks."""
    if not callable(getattr(executor, "submit", None)):
        raise InputError(
            f"executor must be a concurrent.futures executor or a Dask client, not {executor!r}."
        )


def submit(executor: Any, function: Callable[..., Any], *arguments: Any) -> Any:
    """A future of the call. Dask is told not to reuse the result of an equal one."""
    return executor.submit(function, *arguments, **({"pure": False} if _is_dask(executor) else {}))


def as_completed(executor: Any, pending: Iterable[Any]) -> Iterator[Any]:
    """The executor's futures, as they finish."""
    return iter((sys.modules["distributed"] if _is_dask(executor) else futures).as_completed(list(pending)))


def _is_dask(executor: Any) -> bool:
    return isinstance(executor, getattr(sys.modules.get("distributed"), "Client", ()))


@dataclass(frozen=True)
class Parcel:
    """A model packed for workers. Executors pickle their tasks anyway; no file ever holds this."""

    token: str
    contents: bytes

    @classmethod
    def of(cls, known: Knowledge) -> "Parcel":
        contents = pickle.dumps(Knowledge(known.schema, known.generator, known.surrogate, known.support))
        return cls(hashlib.sha256(contents).hexdigest(), contents)


class Workers:
    """Runs `function(knowledge, item)` elsewhere."""

    def __init__(self, executor: Any, parcel: Parcel) -> None:
        self._executor, self._parcel = executor, parcel
        # Dask copies a task's result once to each worker that needs it, and remakes it if they all die.
        self._carried = None
        if _is_dask(executor):
            self._carried = executor.submit(bytes, parcel.contents, key=f"diagcfm-model-{parcel.token}")

    def map(self, function: Callable[[Knowledge, Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """The results, in order.

        Other executors cannot address a worker. There a task carries the model only after one has come back
        from a worker that lacked it, and the tasks in flight double each time that none has.
        """
        pending: deque[tuple[Item, Any]] = deque()
        window = _MOST_IN_FLIGHT if self._carried else 1

        def send(item: Item, contents: Any) -> Any:
            return submit(self._executor, _run, self._parcel.token, contents, function, item)

        def oldest() -> Result:
            nonlocal window
            item, future = pending.popleft()
            if found := future.result():
                window = min(window + 1, _MOST_IN_FLIGHT)
                return found[0]
            return send(item, self._parcel.contents).result()[0]

        try:
            for item in items:
                pending.append((item, send(item, self._carried)))
                if len(pending) >= window:
                    yield oldest()
            while pending:
                yield oldest()
        finally:
            for _, future in pending:
                future.cancel()


def _run(
    token: str, contents: bytes | None, function: Callable[[Knowledge, Item], Result], item: Item
) -> list[Result]:
    """The result in a list, which is empty if this worker lacks the model."""
    known = _received.get(token)
    if known is None:
        if contents is None:
            return []
        known = _received[token] = pickle.loads(contents)
        for old in list(_received)[:-_MODELS_KEPT]:
            _received.pop(old, None)
    return [function(known, item)]
