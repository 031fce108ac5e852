"""A full disk or an interruption loses nothing, and ends without a traceback."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

resource = pytest.importorskip("resource")

DESIGN = "design model.safetensors 'sag<=0.8' load=2 --candidates 500"
COATING = """
materials = { MgF2 = 1.38 }
stack = { substrate = 1.52, materials = ["MgF2"], thickness_nm = [10, 200] }
band = [{ quantity = "R", wavelength_nm = 550, max = 0.02 }]
"""
COMMANDS = [
    "fit few.csv --labels mass --effort 0.01 -q -o old.safetensors",
    f"{DESIGN} -o old.csv",
    f"{DESIGN} -o old.xlsx",
    f"{DESIGN} --report old.html",
    "predict model.safetensors table.csv -o old.tsv",
    "predict model.safetensors table.csv -o old.parquet",
    "coat coating.toml -n 1 --effort 0.01 --device cpu --plot old.png",
]


@pytest.fixture(params=COMMANDS, ids=lambda command: f"{command.split()[0]} {command.split()[-1]}")
def command(request, run, brackets):
    """A command whose output exists already. Afterwards the folder must be as it was."""
    brackets.head(60).to_csv("few.csv", index=False)
    Path("coating.toml").write_text(COATING)
    Path(request.param.split()[-1]).write_text("an older answer")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    yield request.param
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_full_disk(run, command):
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (300, usual[1]))
    try:
        done = run(command)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert done.status == 2
    assert f"Cannot write {command.split()[-1]}" in done.err


def test_termination_just_before_the_output_is_replaced(run, command, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: signal.raise_signal(signal.SIGTERM))
    done = run(command)
    assert (done.status, done.err.splitlines()[-1]) == (130, "Interrupted.")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_standard_output_on_a_full_disk():
    with open("/dev/full", "w") as full:
        done = subprocess.run(
            [sys.executable, "-m", "diagcfm", "--help"], stdout=full, stderr=subprocess.PIPE, text=True
        )
    assert done.returncode == 1
    assert done.stderr.splitlines() == ["Error: [Errno 28] No space left on device"]
