"""`fit` and `design` on a GPU, beside the same calls on the machine's CPU."""

import time

import pytest
import torch
from harness import Timing

import diagcfm
from diagcfm.problems import dtlz2

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def test_fit_and_design(compare):
    problem, spec = dtlz2(12), {"y1": 0.7, "y2": 0.9, "y3": 1.1}
    table, fresh = problem.table(20_000), problem.table(2000, seed=1)
    case = compare("The model on a GPU", "fit, DTLZ2, 20,000 rows")
    for device, tier in (("cpu", "CPU"), ("cuda", None)):
        started = time.perf_counter()
        model = diagcfm.fit(table, problem.labels, device=device, progress=False)
        seconds = time.perf_counter() - started
        error = ((model.predict(fresh) - fresh)[problem.labels] ** 2).mean(axis=None) ** 0.5
        case.timings.append(Timing(f"fit on {device}", seconds, error, tier))

    def miss(result):
        return ((problem(result.designs) - list(spec.values())) ** 2).mean(axis=None) ** 0.5

    for candidates in (100_000, 10_000_000):
        case = compare(
            "The model on a GPU", f"design, {candidates:,} candidates", items=candidates, error=miss
        )
        case.ours("design on cuda", lambda n=candidates: model.design(spec, 10, n, seed=0, device="cuda"))
        few = min(candidates, 1_000_000)
        case.peer(
            "design on cpu", lambda n=few: model.design(spec, 10, n, seed=0, device="cpu"), "CPU", items=few
        )
