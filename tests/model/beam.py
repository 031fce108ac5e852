"""A ribbed cantilever: an exact problem with columns of several kinds."""

import numpy as np
import pandas as pd

MODULUS = {"Steel": 210e9, "Aluminium": 70e9, "Titanium": 115e9}
DENSITY = {"Steel": 7850.0, "Aluminium": 2700.0, "Titanium": 4500.0}


def simulate(rows):
    stiffness = rows["material"].map(MODULUS).astype(float) * rows["width"] * rows["height"] ** 3
    area = rows["width"] * rows["height"] + 2e-6 * rows["ribs"]
    return pd.DataFrame(
        {
            "deflection": 4 * rows["load"] / (stiffness * (1 + 0.01 * rows["ribs"])),
            "mass": rows["material"].map(DENSITY).astype(float) * area,
        }
    )


def beam_table(count, seed=0):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(
        {
            "width": rng.uniform(0.01, 0.04, count),
            "height": rng.uniform(0.02, 0.06, count),
            "ribs": rng.integers(0, 40, count),
            "material": rng.choice(list(MODULUS), count),
            "load": rng.uniform(100, 500, count),
        }
    )
    return rows.join(simulate(rows))
