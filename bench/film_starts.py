"""Whether a fitted flow gives `optics.design` better starting points than random stacks do.

python bench/film_starts.py 4 8 16 128
"""

import argparse
import time

import numpy as np
import pandas as pd
from film_peers import INDEX, WAVELENGTHS

import diagcfm
from diagcfm import optics

# One round of the search shows the starts alone; the default adds five that mostly vary the best stacks.
EFFORTS = {"one round": 0.1, "default": 1.0}
EXACT = 1e-10


def random_table(rows, layers, seed):
    thickness = np.random.default_rng(seed).uniform(10, 300, (rows, layers))
    return thickness, optics.reflectance(thickness, INDEX[:layers], WAVELENGTHS)


def fitted_flow(rows, layers, effort):
    designs, labels = [f"d{layer}" for layer in range(layers)], [f"R{nm:.0f}" for nm in WAVELENGTHS]
    table = pd.DataFrame(np.hstack(random_table(rows, layers, seed=1)), columns=designs + labels)
    return diagcfm.fit(table, labels, designs=designs, effort=effort, progress=False)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("layers", type=int, nargs="+")
    parser.add_argument("--rows", type=int, default=20_000)
    parser.add_argument("--fit-effort", type=float, default=0.3)
    parser.add_argument("--targets", type=int, default=24)
    options = parser.parse_args()
    print("| Layers | Search | Starts | Mean error | Median error | Exact | CPU seconds a target |")
    print("|---|---|---|---|---|---|---|")
    for layers in options.layers:
        started = time.process_time()
        flow = fitted_flow(options.rows, layers, options.fit_effort)
        starts = {"random": None, f"flow (fitted in {time.process_time() - started:.0f} CPU s)": flow}
        targets = random_table(options.targets, layers, seed=2)[1]
        for search, effort in EFFORTS.items():
            for name, source in starts.items():
                started, settings = time.process_time(), {"effort": effort, "flow": source, "device": "cpu"}
                errors = np.array(
                    [
                        optics.design(target, INDEX[:layers], WAVELENGTHS, **settings).error[0]
                        for target in targets
                    ]
                )
                figures = f"{errors.mean():.1e} | {np.median(errors):.1e} | {np.mean(errors < EXACT):.0%}"
                seconds = (time.process_time() - started) / len(targets)
                print(f"| {layers} | {search} | {name} | {figures} | {seconds:.2f} |", flush=True)


if __name__ == "__main__":
    main()
