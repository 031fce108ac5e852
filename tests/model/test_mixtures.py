"""Designs for tables whose columns add up to a constant."""

import numpy as np
import pandas as pd
import pytest

import diagcfm

SHARES = list("abcde")


def blend(table):
    strength = 100 * table.a * table.b + 40 * np.sqrt(table.c) + 20 * table.d
    cost = 5 * table.a + 9 * table.b + 2 * table.c + 20 * table.d + table.e
    return pd.DataFrame({"strength": strength, "cost": cost})


def fitted(shares):
    table = pd.DataFrame(shares, columns=SHARES)
    table = table.join(blend(table / table.sum(axis=1).mean()))
    return diagcfm.fit(table, ["strength", "cost"], effort=0.4, device="cpu", progress=False)


@pytest.fixture(scope="module")
def model():
    return fitted(np.random.default_rng(0).dirichlet([1, 1, 2, 0.5, 3], 1500))


def test_an_objective_cannot_be_bought_with_more_than_the_whole(model):
    designs = model.design({"strength": "max", "cost": "<=6", "a": 0.3}, seed=0).designs
    assert len(designs) == 10
    np.testing.assert_allclose(designs[SHARES].sum(axis=1), 1, atol=2e-6)
    assert (blend(designs)["cost"] <= 6).mean() >= 0.8
    assert blend(designs)["strength"][0] > 0.95 * 34.33  # The best that exists, at c = 4/9 and d = e = 0.


def test_samples_and_an_optimizers_designs_add_up(model):
    for designs in (
        model.sample(model.known_rows[:200], seed=0),
        model.forward_map().designs(np.full(5, 0.3)),
    ):
        np.testing.assert_allclose(designs[SHARES].sum(axis=1), 1, atol=2e-6)


def test_pins_beyond_the_whole_conflict(model):
    assert model.design({"a": 0.55, "b": 0.5}, seed=0).verdicts["cause"][0] == "conflict"


def test_whole_numbers_add_up_too():
    model = fitted(np.random.default_rng(0).multinomial(200, [0.2] * 5, 800))
    designs = model.design({"strength": ">=26", "cost": "min"}, seed=0).designs
    assert len(designs) == 10
    assert (designs[SHARES].sum(axis=1) == 200).all()
