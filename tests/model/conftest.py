import pytest
from beam import beam_table

import diagcfm
from diagcfm.problems import dtlz2


@pytest.fixture(scope="session")
def problem():
    return dtlz2(6)


@pytest.fixture(scope="session")
def model(problem):
    """Large enough to hold rows out, not to cross-fit."""
    return diagcfm.fit(problem.table(10_000), problem.labels, effort=0.4, device="cpu", progress=False)


@pytest.fixture(scope="session")
def beam_model():
    """Small, in awkward units, with a condition, a category and a whole number."""
    return diagcfm.fit(
        beam_table(600), ["deflection", "mass"], ["load"], effort=0.5, device="cpu", progress=False
    )
