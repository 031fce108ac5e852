"""How many cores diagcfm may use, and two ways to share work among them."""

import functools
import itertools
import math
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

__all__ = ["map_tasks", "raise_if_cancelled", "run_ranges", "thread_count"]

Item = TypeVar("Item")
Result = TypeVar("Result")

# Enough ranges that a slow core delays the others little; short enough that Ctrl-C is seen between them.
RANGES_PER_THREAD = 8
MAX_GRAINS_PER_RANGE = 32
# One running and one queued, so that no worker waits for the consumer.
TASKS_PER_THREAD = 2


class _Worker(threading.local):
    cancelled: threading.Event | None = None  # Only the workers of map_tasks have one.


_worker = _Worker()


def thread_count() -> int:
    """The threads that an engine call may use here and now.

    It is what `torch.set_num_threads` says if torch is imported, else OMP_NUM_THREADS, and at most what the
    CPU affinity and the cgroup's quota allow. Inside a task of `map_tasks` it is 1.
    """
    if _worker.cancelled is not None:
        return 1
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, _requested_threads() or cores, _cgroup_quota() or cores)


def _requested_threads() -> int | None:
    torch_threads = getattr(sys.modules.get("torch"), "get_num_threads", None)
    if torch_threads is not None:
        return torch_threads()
    outermost = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return int(outermost) if outermost.isdecimal() else None


@functools.cache
def _cgroup_quota(
    root: Path = Path("/sys/fs/cgroup"), membership: Path = Path("/proc/self/cgroup")
) -> int | None:
    """The tightest CPU quota, in cores, of this process's cgroup and its ancestors (version 1 or 2)."""
    limits = [[*_words(root / "cpu/cpu.cfs_quota_us"), *_words(root / "cpu/cpu.cfs_period_us")]]
    own = next((line.removeprefix("0::/") for line in _words(membership) if line.startswith("0::/")), "")
    limits += [_words(root / group / "cpu.max") for group in (Path(own), *Path(own).parents)]
    quotas = [int(limit[0]) / int(limit[1]) for limit in limits if len(limit) == 2 and limit[0].isdecimal()]
    return math.ceil(min(quotas)) if quotas else None


def _words(path: Path) -> list[str]:
    try:
        return path.read_text().split()
    except OSError:
        return []


def raise_if_cancelled() -> None:
    """End this task of `map_tasks` if its consumer has gone, as after Ctrl-C. Long tasks call it often."""
    if _worker.cancelled is not None and _worker.cancelled.is_set():
        raise CancelledError


@functools.cache
def _range_helpers() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="diagcfm-range")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        after_in_child=_range_helpers.cache_clear
    )  # A child has none of its parent's threads.


def run_ranges(kernel: Callable[[int, int], object], rows: int, grain: int = 1) -> None:
    """Call `kernel(start, stop)` on all cores, for ranges that cover `range(rows)` once.

    The kernel should release the GIL. `grain` is the fewest rows worth waking a thread for, about 100
    microseconds of work; every range starts at a multiple of it.
    """
    if rows <= grain:
        if rows:
            kernel(0, rows)
        return
    grains = math.ceil(rows / grain)
    threads = min(thread_count(), grains)
    size = grain * min(math.ceil(grains / (threads * RANGES_PER_THREAD)), MAX_GRAINS_PER_RANGE)
    starts = iter(range(0, rows, size))

    def work() -> None:
        try:
            for start in starts:
                raise_if_cancelled()
                kernel(start, min(start + size, rows))
        finally:
            deque(starts, maxlen=0)  # After an error, leave nothing for the other threads to start.

    helpers = [_range_helpers().submit(work) for _ in range(threads - 1)]
    try:
        work()
    finally:
        for helper in helpers:
            if not helper.cancel():
                helper.result()


def map_tasks(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Yield `function(item)` for each item, in order, computing a few ahead on all cores.

    Engine calls inside a task use one thread; a lone item runs in the caller, with every core. Closing the
    iterator, an error or Ctrl-C drops the queued tasks and stops running ones at `raise_if_cancelled`.
    """
    threads = thread_count()
    remaining = iter(items)
    first = list(itertools.islice(remaining, 2))
    tasks = itertools.chain(first, remaining)
    if threads == 1 or len(first) < 2:
        yield from map(function, tasks)
        return

    cancelled = threading.Event()
    pool = ThreadPoolExecutor(threads, "diagcfm-task", setattr, (_worker, "cancelled", cancelled))
    pending: deque[Future[Result]] = deque()
    try:
        for item in tasks:
            pending.append(pool.submit(function, item))
            if len(pending) > threads * TASKS_PER_THREAD:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        cancelled.set()
        pool.shutdown(cancel_futures=True)
