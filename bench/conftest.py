"""The `compare` fixture that every benchmark uses, and the closing tables.

def test_rollout(compare):
    case = compare("Rollouts", "4x128, 1024 rows", items=1024, error=error_of_a_result)
    case.ours("float32", lambda: flow.integrate(state))
    if case.has("ONNX Runtime", "onnxruntime"):
        case.peer("ONNX Runtime", lambda: session.run(None, feeds)[0])
"""

from pathlib import Path

import pytest
from harness import Case, report

from diagcfm.engine import describe_backend

CASES = pytest.StashKey[list[Case]]()


def pytest_addoption(parser):
    parser.addoption("--table", type=Path, help="also write the closing tables to this Markdown file")


@pytest.fixture
def compare(request, benchmark):
    """Makes Cases, from a group, a name and the other fields of `harness.Case`."""
    recorded = []

    def record(call):
        # pytest-benchmark takes one timing from a test: that of the first of diagcfm's contenders.
        if not recorded:
            recorded.append(benchmark.pedantic(call, rounds=1))

    def make_case(group, name, **fields):
        case = Case(group, name, record=record, **fields)
        request.config.stash.setdefault(CASES, []).append(case)
        return case

    return make_case


@pytest.hookimpl(trylast=True)
def pytest_terminal_summary(terminalreporter, config):
    if not (cases := config.stash.get(CASES, [])):
        return
    text = "\n".join([f"CPU backend: {describe_backend()}", *report(cases), ""])
    terminalreporter.section("diagcfm beside its peers")
    terminalreporter.write(text)
    if path := config.getoption("--table", default=None):
        path.write_text(text, encoding="utf-8")
