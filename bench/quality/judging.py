"""Specs for problems with an exact answer, and whether the designs returned for them are right."""

import numpy as np
import pandas as pd


def ranges(model):
    """Each label's observed range."""
    return pd.Series({name: column.high - column.low for name, column in model.schema.labels.columns.items()})


def scaled_errors(model, reached, wanted):
    """Each row's mean squared error over min-max scaled labels."""
    span = ranges(model)
    return np.square((reached[span.index].to_numpy() - wanted[span.index].to_numpy()) / span.to_numpy()).mean(
        1
    )


def within(model, targets, share):
    """Specs for these labels, with a tolerance of a share of each range."""
    return pd.DataFrame(
        {
            name: targets[name].map(f"{{!r}}+-{float(share * span)!r}".format)
            for name, span in ranges(model).items()
        }
    )


def truly_met(result, reached):
    """For each design returned, whether its labels `reached` meet the whole spec."""
    met = np.ones(len(reached), bool)
    for row, (place, labels) in enumerate(
        zip(result.designs["spec"], reached.to_dict("records"), strict=True)
    ):
        for name, asked in result.specs[place].labels.items():
            slack = result.verdicts[f"{name}_tolerance"][place] if asked.bare else 0
            met[row] &= asked.low - slack <= labels[name] <= asked.high + slack
    return met


def markdown(rows):
    """A table of dicts."""
    frame = pd.DataFrame(rows).fillna("")
    cells = [frame.columns, ["---"] * frame.shape[1], *frame.to_numpy().tolist()]
    return "\n".join("| " + " | ".join(map(str, row)) + " |" for row in cells)
