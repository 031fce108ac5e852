"""Measures the figures of docs/accuracy.md: `python bench/quality [SECTION ...] [--models FOLDER]`."""

import argparse
from pathlib import Path

import on_dtlz2
import promise
import real_tables
import simulator_loop
from judging import markdown

import diagcfm
from diagcfm.problems import PROBLEMS


def dtlz2_rows(fit):
    small, large = (on_dtlz2.measure(fit, size) for size in (12, 100))
    return [{"": name, "P = 12": small[name], "P = 100": large[name]} for name in small]


SECTIONS = {
    "dtlz2": dtlz2_rows,
    "promise": lambda fit: [
        promise.measure(fit, name, problem, *setting)
        for name, problem in PROBLEMS.items()
        for setting in promise.SETTINGS
    ],
    "tables": lambda fit: [real_tables.measure(fit, *each) for each in real_tables.tables()],
    "simulator": lambda fit: list(simulator_loop.measure(fit)),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", default=list(SECTIONS), help=", ".join(SECTIONS))
    parser.add_argument("--models", type=Path, help="keep the fitted models in this folder, and reuse them")
    arguments = parser.parse_args()

    def fit(name, table, labels, **options):
        path = arguments.models and arguments.models / f"{name}.safetensors"
        if path and path.exists():
            return diagcfm.load(path)
        model = diagcfm.fit(table, labels, progress=False, **options)
        if path:
            model.save(path)
        return model

    for section in arguments.sections:
        print(f"## {section}\n\n{markdown(SECTIONS[section](fit))}\n", flush=True)


main()
