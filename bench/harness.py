"""Times diagcfm beside its peers on the same work, and tabulates the ratios and errors."""

from __future__ import annotations

import importlib.util
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

Call = Callable[[], Any]

# Many short samples, of which the median ignores the ones that another process disturbed.
SAMPLE_SECONDS = 0.002
FEWEST_SAMPLES = 2
MAIN_TIER = "peer"


@dataclass
class Timing:
    name: str
    seconds: float
    error: float | None
    tier: str | None  # None for diagcfm.


@dataclass
class Case:
    """One piece of work, and the contenders that have done it.

    `items` (rows, stacks, candidates) turns times into rates. `error` maps a contender's result to its error.
    `synchronize` waits for a GPU. `remark` maps a time to a note, such as the share of the peak. Each
    contender is timed for about `seconds`.
    """

    group: str
    name: str
    items: float = 1
    error: Callable[[Any], float] | None = None
    synchronize: Callable[[], Any] = lambda: None
    remark: Callable[[Timing], str] = lambda timing: ""
    seconds: float = 0.2
    record: Callable[[Call], Any] | None = None
    timings: list[Timing] = field(default_factory=list)
    absent: list[str] = field(default_factory=list)

    def ours(self, name: str, call: Call, **options: Any) -> Timing:
        """Time one of diagcfm's ways. The options are those of `measure`."""
        return self.measure(name, call, None, **options)

    def peer(self, name: str, call: Call, tier: str = MAIN_TIER, **options: Any) -> Timing:
        """Time a peer. Each tier, such as "int8 peer", gets a column of ratios to its fastest member."""
        return self.measure(name, call, tier, **options)

    def has(self, name: str, *modules: str) -> bool:
        """Whether a peer's modules are installed. If not, the table names it as skipped."""
        installed = all(importlib.util.find_spec(module) for module in modules)
        if not installed:
            self.absent.append(name)
        return installed

    def measure(
        self, name: str, call: Call, tier: str | None, items: float | None = None, error: Any = None
    ) -> Timing:
        """A slow contender may do fewer `items`, with its own `error` function; its time is scaled up."""
        result = call()  # Also compiles and warms up.
        self.synchronize()
        error = error or self.error
        seconds = median_seconds(call, self.seconds, self.synchronize) * (self.items / items if items else 1)
        timing = Timing(name, seconds, float(error(result)) if error else None, tier)
        if tier is None and self.record:
            self.record(lambda: (call(), self.synchronize()))
        self.timings.append(timing)
        return timing

    def ratio(self, timing: Timing, tier: str) -> float | None:
        """How many times faster `timing` is than the fastest peer of the tier."""
        peers = [peer.seconds for peer in self.timings if peer.tier == tier]
        return min(peers) / timing.seconds if peers else None


def median_seconds(call: Call, seconds: float, synchronize: Callable[[], Any] = lambda: None) -> float:
    """The time of one call, from samples taken for about `seconds`. Of two samples it is the lower."""
    samples: list[float] = []
    repeats, deadline = 1, time.perf_counter() + seconds
    while len(samples) < FEWEST_SAMPLES or time.perf_counter() < deadline:
        start = time.perf_counter()
        for _ in range(repeats):
            call()
        synchronize()
        samples.append((time.perf_counter() - start) / repeats)
        repeats = max(1, round(SAMPLE_SECONDS / samples[-1]))
    return statistics.median_low(samples)


def report(cases: Sequence[Case]) -> Iterator[str]:
    """Markdown: for each group a row for each contender of each case, then one table of diagcfm's ratios."""
    groups = defaultdict(list)
    for case in cases:
        groups[case.group].append(case)
    summary = [
        ["Group", "Contender", "Against the best", "Cases", "Lowest", "Geometric mean", "Largest error"]
    ]
    for group, members in groups.items():
        tiers = list(dict.fromkeys(each.tier for case in members for each in case.timings if each.tier))
        yield from ["", f"## {group}", ""]
        header = [
            "Case",
            "Contender",
            "Time",
            "Per second",
            *(f"To best {tier}" for tier in tiers),
            "Error",
            "",
        ]
        yield from _table([header, *(row for case in members for row in _case_rows(case, tiers))])
        summary += [[group, *row] for row in _summary_rows(members, tiers)]
    if absent := sorted({name for case in cases for name in case.absent}):
        yield from ["", f"Skipped, as not installed: {', '.join(absent)}."]
    yield from ["", "## Summary", "", *_table(summary)]


def _case_rows(case: Case, tiers: Sequence[str]) -> Iterator[list[str]]:
    for index, timing in enumerate(case.timings):
        ratios = [case.ratio(timing, tier) for tier in tiers]
        yield [
            "" if index else case.name,
            timing.name,
            _duration(timing.seconds),
            f"{float(f'{case.items / timing.seconds:.3g}'):,.10g}",
            *("" if ratio is None else f"{ratio:.2f}x" for ratio in ratios),
            "" if timing.error is None else f"{timing.error:.1e}",
            case.remark(timing),
        ]


def _summary_rows(cases: Sequence[Case], tiers: Sequence[str]) -> Iterator[list[str]]:
    ours = defaultdict(list)
    for case in cases:
        for timing in case.timings:
            if timing.tier is None:
                ours[timing.name].append((case, timing))
    for name, entries in ours.items():
        errors = [timing.error for _, timing in entries if timing.error is not None]
        # A NaN error must show, and max() alone could drop it.
        worst = f"{max(errors, key=lambda error: (error != error, error)):.1e}" if errors else ""
        for tier in tiers:
            if ratios := [ratio for case, timing in entries if (ratio := case.ratio(timing, tier))]:
                mean = statistics.geometric_mean(ratios)
                yield [name, tier, str(len(ratios)), f"{min(ratios):.2f}x", f"{mean:.2f}x", worst]


def _duration(seconds: float) -> str:
    unit, size = ("s", 1) if seconds >= 1 else ("ms", 1e-3) if seconds >= 1e-3 else ("us", 1e-6)
    return f"{seconds / size:.4g} {unit}"


def _table(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    widths = [max(3, *map(len, column)) for column in zip(*rows, strict=True)]
    for row in [rows[0], ["-" * width for width in widths], *rows[1:]]:
        yield "| " + " | ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)) + " |"
