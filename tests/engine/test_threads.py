"""The thread count, and the two ways to share work."""

import functools
import itertools
import os
import sys
import threading
import time

import pytest
import torch

from diagcfm.engine import threads
from diagcfm.engine.threads import map_tasks, raise_if_cancelled, run_ranges, thread_count


@pytest.fixture
def eight_cores(monkeypatch):
    """A process that may use eight cores, and has not imported torch."""
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(8)), raising=False)
    monkeypatch.setattr(threads, "_cgroup_quota", lambda: None)
    monkeypatch.delitem(sys.modules, "torch")
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)


@pytest.mark.usefixtures("eight_cores")
class TestThreadCount:
    @pytest.mark.parametrize(
        ("text", "count"), [("3", 3), ("4,2", 4), ("99", 8), ("", 8), ("0", 8), ("x", 8)]
    )
    def test_omp_num_threads(self, monkeypatch, text, count):
        monkeypatch.setenv("OMP_NUM_THREADS", text)
        assert thread_count() == count

    def test_torch_decides_once_imported(self, monkeypatch, request):
        request.addfinalizer(functools.partial(torch.set_num_threads, torch.get_num_threads()))
        monkeypatch.setitem(sys.modules, "torch", torch)
        for count in (1, 3):
            torch.set_num_threads(count)
            assert thread_count() == count

    def test_quota(self, monkeypatch):
        monkeypatch.setattr(threads, "_cgroup_quota", lambda: 2)
        assert thread_count() == 2


@pytest.mark.parametrize(
    ("files", "quota"),
    [
        ({}, None),
        ({"cpu.max": "max 100000"}, None),
        ({"cpu.max": "150000 100000"}, 2),
        ({"a/cpu.max": "300000 100000", "a/b/cpu.max": "max 100000", "c/cpu.max": "1 100000"}, 3),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, None),
        ({"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"}, 1),
    ],
)
def test_cgroup_quota(tmp_path, files, quota):
    for name, text in {**files, "membership": "1:cpu:/\n0::/a/b\n"}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert threads._cgroup_quota(tmp_path, tmp_path / "membership") == quota


@pytest.mark.usefixtures("eight_cores")
class TestRunRanges:
    @pytest.mark.parametrize(("rows", "grain"), [(0, 4), (1, 4), (4, 4), (5, 4), (1000, 1), (100_003, 16)])
    def test_covers_each_row_once(self, rows, grain):
        ranges = []
        run_ranges(lambda start, stop: ranges.append(range(start, stop)), rows, grain)
        assert sorted(itertools.chain(*ranges)) == list(range(rows))
        assert all(len(each) > 0 and each.start % grain == 0 for each in ranges)

    def test_an_error_in_a_helper_reaches_the_caller_and_ends_the_work(self):
        caller = threading.current_thread()

        def kernel(start, stop):
            time.sleep(0.001)
            if threading.current_thread() is not caller:
                raise ZeroDivisionError

        with pytest.raises(ZeroDivisionError):
            run_ranges(kernel, 10**7)

    def test_nested_calls_do_not_deadlock(self):
        rows = []
        run_ranges(lambda a, b: run_ranges(lambda c, d: rows.append((b - a) * (d - c)), 50), 40)
        assert sum(rows) == 2000


@pytest.mark.usefixtures("eight_cores")
class TestMapTasks:
    def test_results_come_in_order_from_single_threaded_tasks(self):
        def task(item):
            time.sleep(0.001 * (item % 3))
            return item, thread_count()

        assert list(map_tasks(task, range(50))) == [(item, 1) for item in range(50)]
        assert list(map_tasks(task, [7])) == [(7, 8)]
        assert list(map_tasks(task, [])) == []

    def test_reads_only_a_few_items_ahead(self):
        items = itertools.count()
        assert list(itertools.islice(map_tasks(abs, items), 3)) == [0, 1, 2]
        assert next(items) <= 3 + 8 * threads.TASKS_PER_THREAD

    def test_an_error_cancels_the_running_tasks(self):
        def task(item):
            while item:
                raise_if_cancelled()
                time.sleep(0.001)
            raise ZeroDivisionError

        with pytest.raises(ZeroDivisionError):
            list(map_tasks(task, range(100)))
        assert not [thread for thread in threading.enumerate() if thread.name.startswith("diagcfm-task")]
