"""Held-out error and coverage on real tables, beside gradient-boosted trees on the same splits."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.model_selection import GroupKFold

from diagcfm.datasets import airfoil_table
from diagcfm.tables import read_table

SPLITS = 5


def tables():
    """(name, table, designs, conditions, labels); the last three if DIAGCFM_TABLES names their folder."""
    table = airfoil_table()
    yield "Airfoils", table, list(table)[:14], ["mach", "alpha"], ["cd"]
    if folder := os.environ.get("DIAGCFM_TABLES"):
        table = read_table(Path(folder, "bike_frames/all_structural_data.csv"))
        yield "Bike frames", table, list(table)[1:-11], [], list(table)[-11:-1]
        table = read_table(Path(folder, "energy_efficiency/ENB2012_data.xlsx"))
        yield "Buildings", table, list(table)[:8], [], ["Y1", "Y2"]
        table = read_table(Path(folder, "concrete_strength/Concrete_Data_semicolon.csv"))
        yield "Concrete", table, list(table)[:7], list(table)[7:8], list(table)[8:]


def measure(fit, name, table, designs, conditions, labels):
    """Means over the labels and the splits. All rows of one design are on the same side of a split."""
    inputs, found = pd.get_dummies(table[designs + conditions]), []
    splits = GroupKFold(SPLITS, shuffle=True, random_state=0).split(
        table, groups=table.groupby(designs).ngroup()
    )
    for split, (train, test) in enumerate(splits):
        model = fit(f"{name}-{split}", table.iloc[train], labels, conditions=conditions, designs=designs)
        predicted = model.predict(table.iloc[test])
        for label in labels:
            truth = table[label].iloc[test]
            trees = HistGradientBoostingRegressor(random_state=0).fit(
                inputs.iloc[train], table[label].iloc[train]
            )
            guesses = predicted[label], trees.predict(inputs.iloc[test])
            errors = [np.linalg.norm(guess - truth) / np.linalg.norm(truth) for guess in guesses]
            found.append(
                [*errors, truth.between(predicted[f"{label}_low"], predicted[f"{label}_high"]).mean()]
            )
    own, by_trees, coverage = np.mean(found, axis=0)
    by_split = np.reshape(found, (SPLITS, len(labels), 3))[:, :, 0].mean(axis=1)
    return {
        "Table": name,
        "diagcfm": f"{own:.2%}",
        "Its splits": f"{by_split.min():.2%} to {by_split.max():.2%}",
        "Trees": f"{by_trees:.2%}",
        "Coverage": f"{coverage:.1%}",
    }
