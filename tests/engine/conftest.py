import pytest

from diagcfm import _native


@pytest.fixture(params=_native.instruction_sets())
def instruction_set(request, monkeypatch):
    """Runs a test on each instruction set that this CPU has."""
    monkeypatch.setenv("DIAGCFM_INSTRUCTION_SET", request.param)
    return request.param
