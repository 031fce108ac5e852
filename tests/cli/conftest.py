"""A small model of brackets, whose names and categories hold characters that mean something elsewhere."""

import shlex
import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import diagcfm
from diagcfm.cli import main


@pytest.fixture(scope="session")
def brackets():
    rng, rows = np.random.default_rng(0), 400
    table = pd.DataFrame(
        {
            "id": range(rows),
            "width (mm, outer)": rng.uniform(10, 50, rows),
            "<i>ribs</i> $_$": rng.integers(2, 30, rows),
            "[red]metal": rng.choice(["=Steel", "<script>Ti", "鋼"], rows),
            "load": rng.uniform(1, 3, rows),
        }
    )
    width, ribs = table.iloc[:, 1], table.iloc[:, 2]
    density = np.where(table["[red]metal"] == "=Steel", 1.0, 0.6)
    return table.assign(mass=density * (width + ribs) / 20, sag=table["load"] * 30 / (width + 2 * ribs + 20))


@pytest.fixture(scope="session")
def bracket_model(brackets):
    return diagcfm.fit(brackets, ["mass", "sag"], ["load"], effort=0.3, progress=False)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys, brackets, bracket_model):
    """Run a command in a folder that holds table.csv and model.safetensors."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    brackets.to_csv("table.csv", index=False)
    bracket_model.save("model.safetensors")

    def run(command):
        with pytest.raises(SystemExit) as stop:
            main(shlex.split(command))
        return SimpleNamespace(status=stop.value.code, **capsys.readouterr()._asdict())

    return run
