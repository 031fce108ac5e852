"""`fit` and `design` on DTLZ2 (P = 12, 100,000 rows), beside the paper's recipe and other inverse methods.

Errors are round trips through the exact function: mean squared errors over min-max scaled labels.
"""

import time

import design_peers
import numpy as np
import pandas as pd
import pytest
import torch
from harness import MAIN_TIER, Timing

import diagcfm
from diagcfm.paper.training import train_preset
from diagcfm.problems import dtlz2

PROBLEM = dtlz2(12)
TABLE = PROBLEM.table(100_000)
LOW, SPAN = TABLE[PROBLEM.labels].min(), np.ptp(TABLE[PROBLEM.labels], axis=0)
TARGETS = PROBLEM.table(50, seed=1)[PROBLEM.labels]


def timed(call):
    started = time.perf_counter()
    return call(), time.perf_counter() - started


def tensor(values):
    return torch.tensor(np.asarray(values), dtype=torch.float32)


def round_trip(designs, targets=TARGETS):
    if isinstance(designs, pd.DataFrame):
        designs = designs[PROBLEM.designs]
    reached = PROBLEM.function(np.asarray(designs, float))
    return np.square((reached - np.asarray(targets)) / np.asarray(SPAN)).mean()


@pytest.fixture(scope="module")
def fitted():
    return timed(lambda: diagcfm.fit(TABLE, PROBLEM.labels, device="cpu", progress=False))


@pytest.fixture(scope="module")
def papers_flow():
    return timed(train_preset)


def test_fit(compare, fitted, papers_flow):
    (model, seconds), ((flow, data), papers_seconds) = fitted, papers_flow
    targets = PROBLEM.table(2000, seed=2)[PROBLEM.labels]
    rows = data.test.first(len(targets))._replace(labels=data.scaled(targets.to_numpy()))
    case = compare("Fitting DTLZ2", "100,000 rows")
    case.record(lambda: model.sample(targets, seed=0))
    case.timings += [
        Timing("all of fit", seconds, round_trip(model.sample(targets, seed=0), targets), None),
        Timing(
            "the paper's flow",
            papers_seconds,
            round_trip(flow.sample(rows, np.random.default_rng(0)), targets),
            MAIN_TIER,
        ),
    ]


@pytest.mark.parametrize("candidates", [100_000, 1_000_000, 10_000_000])
def test_screening(compare, fitted, papers_flow, candidates):
    (model, _), ((flow, data), _), target = fitted, papers_flow, TARGETS.iloc[0]
    case = compare(
        "Screening DTLZ2",
        f"{candidates:,} candidates",
        items=candidates,
        error=lambda designs: round_trip(designs, target),
    )
    case.ours("design", lambda: model.design(target, 10, candidates, seed=0, device="cpu").designs)
    scaled, few = tensor(data.scaled(target.to_numpy())), 2 * design_peers.EAGER_ROWS
    case.peer(
        "the paper's recipe", lambda: design_peers.screen_as_in_the_paper(flow.net, scaled, few), items=few
    )


@pytest.mark.filterwarnings("ignore:Maximum number of epochs", "ignore:No prior was passed")
def test_inverse_methods(compare, fitted, monkeypatch, tmp_path):
    """Training and one design for each of 50 targets. Every peer trains for as long as all of `fit` took."""
    monkeypatch.chdir(tmp_path)  # sbi writes logs.
    torch.manual_seed(0)
    (model, seconds), case = fitted, compare("From the table to 50 designs", "DTLZ2")
    designs, labels = tensor(TABLE[PROBLEM.designs]), tensor((TABLE[PROBLEM.labels] - LOW) / SPAN)
    result, designing = timed(lambda: model.design(TARGETS, n=1, seed=0, device="cpu"))
    top = pd.concat([result.designs, result.nearest]).sort_values("spec")
    case.record(lambda: model.design(TARGETS, n=1, seed=0, device="cpu"))
    case.timings.append(Timing("fit and design", seconds + designing, round_trip(top), None))

    peers = {"gradient descent": lambda: design_peers.gradient_descent(designs, labels, seconds)}
    for method in ("NPE", "FMPE"):
        if case.has(f"sbi {method}", "sbi"):
            peers[f"sbi {method}"] = lambda m=method: design_peers.simulation_based_inference(
                m, designs, labels, seconds
            )
    for name, train in peers.items():
        found, taken = timed(lambda train=train: train()(tensor((TARGETS - LOW) / SPAN)))
        case.timings.append(Timing(name, taken, round_trip(found), MAIN_TIER))
