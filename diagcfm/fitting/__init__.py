"""From a table to a model: columns, flow and forward ensemble, one-step sampler, calibration."""

import numbers
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from operator import call

import numpy as np
from threadpoolctl import threadpool_limits

from diagcfm.arguments import checked_count, checked_seed
from diagcfm.engine.devices import resolve_device
from diagcfm.engine.threads import map_tasks
from diagcfm.errors import InputError
from diagcfm.fitting.forward import ForwardFit
from diagcfm.fitting.held_out import summarise
from diagcfm.fitting.progress import Display
from diagcfm.fitting.recipes import flow_recipe, forward_recipe, sampler_recipe, smoothings
from diagcfm.fitting.rows import FEWEST_DESIGNS, Rows
from diagcfm.fitting.sampler import SamplerCheck, distil
from diagcfm.flow.generator import Generator
from diagcfm.flow.states import flow_batches
from diagcfm.flow.training import Trainer
from diagcfm.model import Model
from diagcfm.screening.support import Support
from diagcfm.tables import Schema, TableLike, infer_schema, read_table
from diagcfm.tables.limits import check_limit

__all__ = ["fit"]

Names = str | Sequence[str]

MAX_COORDINATES = 2048
MAX_LABELS = 512
MAX_FLOWS = 16
MAX_EFFORT = 100
# The rows that a model keeps: at most 16 MB of them.
_KEPT_ROWS = 100_000
_KEPT_VALUES = 4_000_000


def fit(
    table: TableLike,
    labels: Names,
    conditions: Names | None = (),
    *,
    designs: Names | None = None,
    ignore: Names | None = (),
    bounds: Mapping[str, tuple[float, float]] | None = None,
    kinds: Mapping[str, str] | None = None,
    linked: Iterable[Names] | None = None,
    seed: int | None = 0,
    flows: int = 1,
    effort: float = 1.0,
    device: str | None = None,
    progress: bool = True,
) -> Model:
    """Learn a table of designs and their labels.

    Every column that is no label or condition is a design variable, unless `designs` or `ignore` says
    otherwise. `bounds`, `kinds` and `linked` replace what is inferred from the table. `flows=5` also trains
    the flows that Ensemble Variance needs. `effort` multiplies the length of training. `progress=False`
    prints nothing; `model.summary` holds the held-out errors either way.
    """
    seed, flows = checked_seed(seed), checked_count("flows", flows, 1, MAX_FLOWS)
    if not isinstance(effort, numbers.Real) or not 0 < effort <= MAX_EFFORT:
        raise InputError(f"effort must be a number above 0 and at most {MAX_EFFORT}, not {effort!r}.")
    device = resolve_device(device)
    frame = read_table(table)
    schema = infer_schema(frame, labels, conditions, designs, ignore, bounds, kinds, linked)
    frame, dropped = schema.complete_rows(frame)
    if len(frame) < FEWEST_DESIGNS:
        raise InputError(
            f"The table has {len(frame)} complete rows, and {dropped} with missing values. "
            f"A model needs at least {FEWEST_DESIGNS}."
        )
    inputs = schema.designs.width + schema.conditions.width
    check_limit(inputs, MAX_COORDINATES, "The table", "inputs, counting each category as one")
    check_limit(schema.labels.width, MAX_LABELS, "The table", "labels")

    # Each network trains on one core. BLAS threads would only contend with them, and change the rounding.
    with Display(progress) as display, threadpool_limits(1, "blas"):
        display.table(schema.describe())
        display.say(*schema.notes)
        rows = Rows.encode(frame, schema, np.random.default_rng(seed))
        model = _train(
            rows, schema, dropped, seed, flows, float(effort), Trainer(device, display.advance), display
        )
        display.table(model.summary.table())
        display.say(*model.summary.lines())
    return model


def _train(
    rows: Rows,
    schema: Schema,
    dropped: int,
    seed: int,
    flows: int,
    effort: float,
    trainer: Trainer,
    display: Display,
) -> Model:
    (count, inputs), labels = rows.inputs.shape, schema.labels.width
    forward_seed, flow_seed, sampler_seed, check_seed = (
        np.random.SeedSequence(seed).generate_state(4).tolist()
    )

    forward = ForwardFit(rows, schema.labels.constant, trainer, forward_seed)
    options = smoothings(forward_recipe(count, inputs, labels, effort))
    smoothing = forward.choose(options, partial(display.stage, "Choosing how much to smooth"))

    recipe, used = flow_recipe(count, rows.size + labels, effort), ~rows.spare
    batches = flow_batches(rows.designs[used], rows.conditions[used], rows.labels[used])
    flow_jobs = [
        partial(trainer.train, recipe, batches, np.random.default_rng([flow_seed, each]))
        for each in range(flows)
    ]
    member_jobs = forward.jobs(smoothing)
    steps = flows * recipe.steps + len(member_jobs) * smoothing.recipe.steps
    display.stage("Training the flow and the forward ensemble", steps)
    flow = Generator(list(map_tasks(call, [*flow_jobs, *member_jobs]))[:flows], labels)
    surrogate, predicted = forward.calibrate(smoothing)

    space, recipe = schema.designs.space(), sampler_recipe(recipe)
    display.stage("Distilling the one-step sampler", recipe.steps)
    sampler = distil(flow, surrogate, space, rows, trainer, recipe, sampler_seed)
    check = SamplerCheck(surrogate, space, rows, np.random.default_rng(check_seed))
    generator = check.cheapest(flow, sampler)

    kept = slice(min(_KEPT_ROWS, _KEPT_VALUES // (inputs + labels)))
    parts = [part[kept].copy() for part in (rows.designs, rows.conditions, rows.labels)]
    support = Support.fit(*parts, rows.keys, rows.position[kept] < 0.2)
    summary = summarise(rows, schema.labels, predicted, generator, check, dropped)
    return Model(schema, generator, surrogate, support, summary)
