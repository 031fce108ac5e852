"""The networks, their losses, the paper's two propositions, and the training loop."""

import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist

from diagcfm.errors import InputError
from diagcfm.paper import training
from diagcfm.paper.datasets import Rows
from diagcfm.paper.inn import squared_mmd
from diagcfm.paper.measures import accuracy
from diagcfm.paper.methods import METHODS, Cfm, DiagCfm, InvertibleNetwork, Surrogate
from diagcfm.paper.presets import PRESETS, Recipe
from diagcfm.paper.training import train, train_preset

SMALL = Recipe(16, 2, 4, 50, blocks=2)


def parameters(preset, method, sizes):
    return METHODS[method](sizes, PRESETS[preset].recipe(method), 0).parameters


@pytest.mark.parametrize(
    ("preset", "sizes", "millions"),
    [
        ("gas-turbine", (6, 0, 3), (2.12, 2.11, 2.13)),
        ("unifoil", (14, 2, 3), (2.14, 2.13, 2.18)),
        ("thin-film", (128, 0, 64), (3.54, 3.41, 3.69)),
        ("fashion-mnist", (784, 0, 5), (4.31, 4.24, 5.33)),
    ],
)
def test_parameter_counts_are_the_papers(preset, sizes, millions):
    # The paper does not list the U-Net's layers, so those counts may miss by one in the last digit.
    tolerance = 0.01 if preset == "fashion-mnist" else 0.005
    assert [parameters(preset, method, sizes) / 1e6 for method in METHODS] == pytest.approx(
        millions, abs=tolerance
    )


@pytest.mark.parametrize(
    ("size", "count"), [(12, 541_711), (24, 3_206_171), (50, 3_259_445), (100, 4_411_495)]
)
def test_the_inn_matches_the_flow_in_size_on_dtlz2(size, count):
    assert parameters(f"dtlz2-{size}", "diag-cfm", (size, 0, 3)) == count
    assert parameters(f"dtlz2-{size}", "inn", (size, 0, 3)) == pytest.approx(count, rel=0.02)


def test_schedules():
    assert [PRESETS["unifoil"].flow.rate(epoch) for epoch in (19, 20, 99)] == pytest.approx(
        [1e-3, 8e-4, 4.096e-4]
    )
    assert [PRESETS["thin-film"].flow.rate(epoch) for epoch in (0, 25, 50)] == pytest.approx(
        [1e-3, 5.05e-4, 1e-5]
    )
    assert PRESETS["dtlz2-12"].flow.rate(49) == 1e-3
    plateau = Recipe(8, 1, 9, 8, schedule="plateau")
    assert [plateau.rate(8, losses) for losses in (range(8, 0, -1), [1] * 6, [1] * 7)] == [1e-3, 1e-3, 5e-4]


def target_velocities(kind, designs, labels):
    method = kind((designs.shape[1], 0, labels.shape[1]), SMALL, 0)
    examples = method.examples(Rows(designs, designs[:, :0], labels), torch.Generator().manual_seed(0))
    return examples[:, -method.outputs :]


def test_proposition_4_2_cfm_is_not_equivariant():
    """The paper's counterexample: the labels are the last design variables."""
    designs = torch.rand(1000, 6, generator=torch.Generator().manual_seed(1))
    labels, swapped = designs[:, 3:], designs[:, [5, 1, 2, 3, 4, 0]]
    zeros = [(target_velocities(Cfm, each, labels) == 0).all(dim=0).sum() for each in (designs, swapped)]
    assert zeros == [3, 2]


@pytest.mark.parametrize(("kind", "equivariant"), [(DiagCfm, True), (Cfm, False)])
def test_proposition_4_1_diag_cfm_is_equivariant(kind, equivariant):
    designs = torch.rand(50_000, 6, generator=torch.Generator().manual_seed(1)) ** torch.arange(1, 7)
    labels, order, label_order = designs[:, 3:], [5, 3, 1, 0, 4, 2], [2, 0, 1]
    permuted = target_velocities(kind, designs[:, order], labels[:, label_order])
    places = [*order, *(6 + each for each in label_order)][: permuted.shape[1]]
    expected = target_velocities(kind, designs, labels)[:, places]
    levels = torch.linspace(0.05, 0.95, 10)
    gap = max(
        (permuted.quantile(levels, dim=0) - expected.quantile(levels, dim=0)).abs().max(),
        (permuted.T.cov() - expected.T.cov()).abs().max(),
    )
    assert gap < 0.02 if equivariant else gap > 0.2


@pytest.mark.parametrize(("size", "conditions"), [(2, 0), (7, 0), (6, 2)])
def test_the_inn_inverts_itself(size, conditions):
    net = InvertibleNetwork((size, conditions, 1), SMALL, 0).net.double()
    designs, given = torch.randn(9, size + conditions).double().split([size, conditions], dim=1)
    reached = net(designs, given)
    assert not torch.allclose(reached.sort().values, designs.sort().values)
    torch.testing.assert_close(net.inverse(reached, given), designs)
    assert torch.equal(net(designs, given + 1), reached) == (conditions == 0)


@pytest.mark.parametrize("width", [0.2, 1.0])
def test_mmd_is_its_definition(width):
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(30, 4)), 1 + rng.normal(size=(40, 4))
    own, other, across = ((1 / (1 + (cdist(*pair) / width) ** 2)).mean() for pair in ((a, a), (b, b), (a, b)))
    assert squared_mmd(torch.tensor(a), torch.tensor(b), width).item() == pytest.approx(
        own + other - 2 * across
    )


def sums(count, seed):
    """The label is the mean of a condition and the first two design variables."""
    values = np.random.default_rng(seed).random((count, 5), np.float32)
    return Rows(values[:, :4], values[:, 4:], summed(values[:, :4], values[:, 4:]))


def summed(designs, conditions):
    return (designs[:, :1] + designs[:, 1:2] + conditions) / 3


@pytest.mark.parametrize(
    ("name", "epochs", "share"), [("diag-cfm", 60, 0.1), ("cfm", 60, 0.5), ("inn", 25, 0.5)]
)
def test_each_method_learns_both_directions(name, epochs, share):
    model, test = METHODS[name]((4, 1, 1), Recipe(64, 2, epochs, 100, blocks=3), 0), sums(500, 1)
    list(train(model, sums(2000, 0), test))
    figures, variance = accuracy(model, test, summed), test.labels.var()
    # The mean label's forward error is the variance. A random design's round trip is 4/3 of it.
    assert figures["forward_error"] < 2 * share * variance
    assert figures["round_trip"] < share * 4 / 3 * variance


@pytest.mark.parametrize("kind", [DiagCfm, InvertibleNetwork, Surrogate])
def test_an_interrupted_training_resumes_to_the_same_weights(kind, tmp_path, monkeypatch):
    monkeypatch.setattr(training, "CHECKPOINT_SECONDS", 0)
    recipe, rows, file = Recipe(16, 2, 4, 50, schedule="plateau", blocks=2), sums(120, 0), tmp_path / "run"
    whole, stopped, resumed = (kind((4, 1, 1), recipe, 3) for _ in range(3))
    list(train(whole, rows, rows))
    next(share for share in train(stopped, rows, rows, file) if share >= 0.5)
    assert list(train(resumed, rows, rows, file)) == [0.5, 0.75]
    torch.testing.assert_close(resumed.net.state_dict(), whole.net.state_dict(), rtol=0, atol=0)


def test_a_damaged_checkpoint_is_named(tmp_path):
    (tmp_path / "run").write_text("damaged")
    with pytest.raises(InputError, match="run does not hold this run's weights"):
        list(train(DiagCfm((4, 1, 1), SMALL, 0), sums(60, 0), sums(60, 1), tmp_path / "run"))


def test_the_seed_alone_decides_a_preset_run():
    state = torch.get_rng_state()
    first, again, other = (train_preset(seed=seed, budget="tiny")[0].net[0].weight for seed in (0, 0, 1))
    assert torch.equal(first, again)
    assert not torch.equal(first, other)
    assert torch.equal(torch.get_rng_state(), state)
