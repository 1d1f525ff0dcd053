"""One run of the miner, from a source's days to its rules."""

import math
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import reduce
from pathlib import Path
from typing import TypeVar

import numpy as np
from msgspec.structs import replace

from knockon.core.progress import Progress, no_progress
from knockon.core.rules import History, Rule, RuleSet
from knockon.engine import Engine, ThreadEngine
from knockon.miner.causes import shelf
from knockon.miner.causes.activity import combine, watch_day
from knockon.miner.causes.advice import NO_EVENTS, why_nothing
from knockon.miner.causes.between_items import fit_items
from knockon.miner.causes.between_kinds import fit_kinds, lay_lanes
from knockon.miner.causes.census import count_day, merge
from knockon.miner.causes.days import file_name, open_day
from knockon.miner.causes.findings import Finding, Findings, moment
from knockon.miner.causes.screen import screen
from knockon.miner.causes.search import EPISODE_GAP, SECOND, Search
from knockon.miner.causes.shards import divide
from knockon.miner.causes.storms import group_storms
from knockon.miner.causes.timeline import Timeline
from knockon.store.parts import Period

HELD_EVENTS = 40_000_000  # past this, one process keeps its days on disk

T = TypeVar("T")


def find_rules(
    periods: Sequence[Period],
    search: Search,
    engine: Engine,
    topology: Sequence[tuple[str, str]] = (),
    folder: Path | None = None,
    progress: Progress = no_progress,
) -> RuleSet:
    nothing = RuleSet(
        window_s=search.window / SECOND, by=search.by, rules=[], episode_gap_s=EPISODE_GAP / SECOND
    )
    if not periods:
        return replace(nothing, notes=[NO_EVENTS])
    with ExitStack() as stack:
        hold = not isinstance(engine, ThreadEngine) or sum(period.rows for period in periods) <= HELD_EVENTS
        if folder:
            shelf.sweep(folder, "day", set(map(file_name, periods)))
        elif not hold:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="knockon-")))
        days = engine.partitions(periods).map(open_day, folder, hold)
        everything = reduce(merge, _counted(days.stream(count_day), "reading days", len(days), progress))
        census = everything if search.by == "event" else everything.filtered(search.min_count)
        if not len(census.keys):
            return replace(nothing, notes=[why_nothing(census, search, bool(topology))])
        watched = list(days.stream(watch_day, np.setdiff1d(everything.keys, census.keys, assume_unique=True)))
        activity = combine([day for day in watched if day])
        timeline: Timeline
        if search.by == "event":
            timeline = lanes = lay_lanes(census, topology, search, activity)
            shares = divide(census, np.arange(len(census.keys)), engine.slots)
            parts, total = (
                fit_kinds(days, shares, census.kinds, census, lanes, engine.slots),
                len(shares) + engine.slots,
            )
        else:
            busy = [period for period, day in zip(periods, watched, strict=True) if day]
            candidates = screen(days, busy, census, search, engine.slots, folder, progress)
            timeline = Timeline(
                search, activity, int(np.count_nonzero(census.episodes >= search.min_count)) ** 2
            )
            shares = divide(census, np.flatnonzero(census.starts >= 2), engine.slots)
            parts, total = fit_items(days, shares, candidates, census, timeline), len(shares)
        findings = Findings()
        for part in _counted(parts, "fitting effects", total, progress):
            findings.add(part)
    hosts, items = (
        len(np.unique(census.hosts)),
        len(np.unique(census.kinds) if search.by == "event" else census.keys),
    )
    return replace(
        nothing,
        rules=_ranked(findings.rules, timeline.pairs),
        schedules=sorted(findings.schedules, key=lambda each: (each.host, each.event, each.period_s)),
        storms=group_storms(findings.storm_members, census),
        flapping=sorted(findings.flapping, key=lambda each: (each.host or "", each.event)),
        topology=sorted({(min(pair), max(pair)) for pair in topology if pair[0] != pair[1]}),
        notes=[] if findings.rules else [why_nothing(census, search, bool(topology))],
        history=History(
            moment(activity.first), moment(activity.last), int(census.starts.sum()), hosts, items
        ),
    )


def _ranked(findings: list[Finding], pairs: int) -> list[Rule]:
    """The strongest first, each with its Benjamini-Hochberg q-value over all the pairs that were tried."""
    findings = sorted(findings, key=lambda finding: (-finding.evidence, str(finding.rule)))
    ratios = [
        math.exp(-min(finding.evidence, 690)) * pairs / rank for rank, finding in enumerate(findings, 1)
    ]
    q_values = np.minimum.accumulate(ratios[::-1])[::-1] if ratios else []
    return [
        replace(finding.rule, q_value=float(f"{q:.2g}"))
        for finding, q in zip(findings, q_values, strict=True)
    ]


def _counted(steps: Iterable[T], stage: str, total: int, progress: Progress) -> Iterator[T]:
    progress(stage, 0, total)
    for done, step in enumerate(steps, 1):
        progress(stage, done, total)
        yield step
