"""PyTorch, ONNX Runtime and OpenVINO on the benchmark's tasks, each in the fastest of several set-ups."""

import functools
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from harness import median_seconds
from network_cases import TIME

from diagcfm.engine.threads import thread_count
from diagcfm.reference import ensembles, flows, solvers

# Both engines report their use over the network unless told not to before they are imported.
os.environ.update(ORT_DISABLE_TELEMETRY="1", OPENVINO_TELEMETRY_OPTOUT="1")

THREADS = thread_count()
TRIAL_SECONDS = 0.015
# Up to here, one thread may beat several.
FEW_MULTIPLY_ADDS = 2_000_000
# An unrolled graph holds a packed copy of the weights for each step, which suits small networks only.
MOST_UNROLLED_WEIGHTS = 100_000
CHUNK_ROWS = 500


def on_arrays(function):
    def call(x):
        with torch.inference_mode():
            return function(torch.from_numpy(x)).numpy()

    return call


def eager(work):
    return on_arrays(work.eager())


@functools.cache
def compiled_function(function):
    return torch.compile(function, dynamic=True)


def torch_compile(work):
    """Compiles the network pass. Tracing all the steps of a rollout would take minutes for each case."""
    nets = work.modules()
    torch._dynamo.config.recompile_limit = 100
    if work.task == "ensemble":
        return on_arrays(lambda x: compiled_function(ensembles.evaluate)(nets, x)[0])
    velocity, time = compiled_function(flows.velocity), functools.cache(lambda t: torch.tensor([t]))

    def field(state, t):
        return velocity(nets[0], state, time(t))

    if work.task == "velocity":
        return on_arrays(lambda x: field(x, TIME))
    return on_arrays(lambda x: solvers.solve(field, x, work.steps, work.method))


def onnx_runtime_session(model, threads):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return lambda x: session.run(names, {"x": x})[0]


@functools.cache
def openvino_core():
    import openvino

    return openvino.Core()


def openvino_request(model, threads, precision):
    from openvino._pyopenvino import InferRequest

    core = openvino_core()
    options = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": precision,
        "ENABLE_CPU_PINNING": threads > 1,  # Pinned requests of one thread would all share the first core.
    }
    request = core.compile_model(core.read_model(model), "CPU", options).create_infer_request()
    given, result = request.get_input_tensor().data, request.get_output_tensor(0).data
    # The extension's own method, on tensors bound once, skips several microseconds of Python dispatch.
    infer = functools.partial(InferRequest.infer, request, {}, True, False)

    def call(x):
        given[...] = x
        infer()
        return result.copy()

    return call


def in_chunks(calls, rows):
    """Shares chunks of rows, which stay in cache, among one single-threaded engine for each core."""
    pool = ThreadPoolExecutor(len(calls))

    def call(x):
        result, starts = np.empty_like(x), iter(range(0, len(x), rows))

        def work(engine):
            for start in starts:
                result[start : start + rows] = engine(x[start : start + rows])

        helpers = [pool.submit(work, engine) for engine in calls[1:]]
        work(calls[0])
        for helper in helpers:
            helper.result()
        return result

    return call


def set_ups(work, rows, make_engine, int8):
    """Every way to run the work that can be the fastest at this size."""
    from network_graphs import export

    weights = sum(weight.size for network in work.networks for weight in network.weights)
    if rows < 10 * CHUNK_ROWS:
        for unrolled in [False, True] if work.method and weights <= MOST_UNROLLED_WEIGHTS else [False]:
            model = export(work, rows, unrolled, int8)
            for threads in {THREADS, 1 if weights * rows <= FEW_MULTIPLY_ADDS else THREADS}:
                yield make_engine(model, threads)
    if rows > CHUNK_ROWS:
        most = min(CHUNK_ROWS, rows // THREADS)
        chunk = max(size for size in range(1, most + 1) if rows % size == 0)
        model = export(work, chunk, False, int8)
        yield in_chunks([make_engine(model, 1) for _ in range(THREADS)], chunk)


def fastest(work, x, make_engine, int8=None):
    best_seconds, best = np.inf, None
    calls = list(set_ups(work, len(x), make_engine, int8))
    if len(calls) == 1:
        return calls[0]
    for call in calls:
        seconds = median_seconds(functools.partial(call, x), TRIAL_SECONDS)
        if seconds < best_seconds:
            best_seconds, best = seconds, call
    return best


def onnx_runtime(work, x, arithmetic):
    return fastest(work, x, onnx_runtime_session, "fused" if arithmetic == "int8" else None)


def openvino(work, x, arithmetic):
    make_request = functools.partial(openvino_request, precision="bf16" if arithmetic == "bf16" else "f32")
    return fastest(work, x, make_request, "paired" if arithmetic == "int8" else None)


def openvino_has_bf16():
    return "BF16" in openvino_core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")
