"""The native kernels beside threads, forks, signals and bad rows."""

import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from engine_cases import RELU, SILU, random_network, random_rows

from diagcfm.engine import compile_ensemble, compile_flow, compile_flow_ensemble, threads

# Few rows of the wide network are shared among threads by layer, and all else by rows.
WIDE, NARROW = [36, 1100, 1030, 35], [36, 70, 100, 35]


def all_calls(sizes, precision, activation=SILU):
    """A function from rows of 36 numbers to the results of every kernel, side by side."""
    networks = [random_network(sizes, activation, seed) for seed in range(2)]
    flow, flows = compile_flow(networks[0], precision), compile_flow_ensemble(networks, precision)
    ensemble = compile_ensemble(networks, precision)
    slopes = compile_ensemble([random_network([*sizes[:-1], 2], activation)], precision)

    def call(x):
        state = x[:, :35]
        results = [flow.velocity(state, x[:, 35]), *flow.synthesize(state, 20, None, 1, "rk4")]
        results += [*flows.analyze(state, None, 2), *ensemble(x), *slopes.jacobian(x)]
        return np.hstack([result.reshape(len(x), -1) for result in results])

    return call


@pytest.mark.usefixtures("instruction_set")
@pytest.mark.parametrize("precision", ["float32", "fast"])
class TestRowsAreIndependent:
    @pytest.mark.parametrize("sizes", [WIDE, NARROW])
    def test_of_threads_and_chunks(self, sizes, precision, monkeypatch):
        call, x = all_calls(sizes, precision), random_rows(75, 36)
        monkeypatch.setattr(threads, "thread_count", lambda: 1)
        expected = call(x)
        for count in (2, 5):
            monkeypatch.setattr(threads, "thread_count", lambda count=count: count)
            np.testing.assert_array_equal(call(x), expected)
            chunks = np.split(x, [1, 3, 6, 10, 17, 27, 40])
            np.testing.assert_array_equal(np.vstack([call(chunk) for chunk in chunks]), expected)

    @pytest.mark.parametrize("activation", [SILU, RELU])
    @pytest.mark.parametrize("bad", [np.nan, -np.nan, np.inf, -np.inf])
    def test_of_a_row_that_is_not_finite(self, precision, activation, bad):
        call, x = all_calls(NARROW, precision, activation), random_rows(60, 36)
        expected, rows = call(x), [0, 17, 59]
        spoiled = x.copy()
        spoiled[rows, [0, 34, 9]] = bad
        results = call(spoiled)
        assert np.isnan(results[rows]).all()
        np.testing.assert_array_equal(np.delete(results, rows, 0), np.delete(expected, rows, 0))
        np.testing.assert_array_equal(call(x), expected)


def test_calls_from_several_threads():
    batches = [random_rows(rows, 36, seed=rows) for rows in (1, 2, 10, 60)] * 4
    expected = list(map(all_calls(WIDE, "float32"), batches))
    with ThreadPoolExecutor(4) as pool:
        for result, single in zip(pool.map(all_calls(WIDE, "float32"), batches), expected, strict=True):
            np.testing.assert_array_equal(result, single)


def test_the_callers_denormals_still_work_after_a_call():
    all_calls(NARROW, "float32")(random_rows(3, 36))
    assert np.float32(1e-30) * np.float32(1e-10) > 0


def run_script(body):
    """The words that a script prints, in a fresh process with `flow`, `state` and two threads."""
    preamble = """
import os, signal, sys, threading, time
import numpy as np
from diagcfm.engine import Network, compile_flow, threads
rng = np.random.default_rng(0)
weights = [rng.normal(0, 0.03, shape) for shape in [(600, 9), (600, 600), (8, 600)]]
flow = compile_flow(Network.silu(weights, [np.zeros(len(weight)) for weight in weights]))
state = rng.normal(size=(200, 8))
threads.thread_count = lambda: 1 if threads._worker.cancelled else 2
"""
    command = [sys.executable, "-c", preamble + textwrap.dedent(body)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_a_child_forked_in_mid_call_has_its_own_threads():
    assert run_script("""
        expected = flow.integrate(state, steps=2)
        threads.run_ranges(lambda start, stop: time.sleep(0.001), 10)
        threading.Thread(target=flow.integrate, args=(state, None, 10**6), daemon=True).start()
        time.sleep(0.05)
        if os.fork() == 0:
            both = threading.Barrier(2, timeout=20)
            threads.run_ranges(lambda start, stop: both.wait(), 2)
            same = [np.array_equal(flow.integrate(state[:n], steps=2), expected[:n]) for n in (1, 200)]
            os._exit(0 if all(same) else 1)
        print(os.wait()[1])
    """) == ["0"]


@pytest.mark.parametrize(
    "call",
    [
        "flow.integrate(state[:1], steps=10**6, method='rk4')",
        "flow.integrate(state, steps=10**6)",
        "list(threads.map_tasks(lambda rows: flow.integrate(rows, steps=10**6), [state] * 9))",
        "threads.run_ranges(lambda start, stop: time.sleep(0.01), 10**7)",
    ],
)
def test_ctrl_c_stops_a_call_that_would_take_minutes(call):
    assert run_script(f"""
        expected = flow.integrate(state, steps=2)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            {call}
        except KeyboardInterrupt:
            print(np.array_equal(flow.integrate(state, steps=2), expected))
    """) == ["True"]


def test_a_signal_handler_may_call_in_mid_call():
    assert run_script("""
        def interfere(*_):
            global running
            flow.integrate(-state, steps=1)
            running = False

        signal.signal(signal.SIGALRM, interfere)
        expected, running = flow.integrate(state, steps=600), True
        signal.setitimer(signal.ITIMER_REAL, 0.01)
        print(np.array_equal(flow.integrate(state, steps=600), expected), running)
    """) == ["True", "False"]


def test_exit_while_a_daemon_thread_is_calling():
    assert run_script("""
        def call_forever():
            while True:
                flow.integrate(state, steps=1)

        threading.Thread(target=call_forever, daemon=True).start()
        time.sleep(0.05)
        print("done")
    """) == ["done"]


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_helpers_sleep_when_idle_and_follow_the_affinity():
    assert run_script("""
        before = set(os.listdir("/proc/self/task"))
        flow.integrate(state, steps=2)
        (helper,) = set(os.listdir("/proc/self/task")) - before
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        flow.integrate(state, steps=2)
        print(os.sched_getaffinity(int(helper)) == os.sched_getaffinity(0))

        def activity():
            with open(f"/proc/self/task/{helper}/status") as status:
                return [line.split()[1] for line in status if line.startswith("State") or "ctxt" in line]

        while activity()[0] != "S":
            time.sleep(0.01)
        asleep = activity()
        time.sleep(0.1)
        print(activity() == asleep)
    """) == ["True", "True"]
