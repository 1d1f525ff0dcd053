"""The significant, direct, lagged rules in a fleet's events, with its schedules and storms.

`run` has the stages in order, and each has a folder. docs/method.md explains the method.
"""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from knockon.core.errors import InputError
from knockon.core.events import Item
from knockon.core.globs import matches_any
from knockon.core.progress import Progress, no_progress
from knockon.core.rules import By, RuleSet
from knockon.core.times import parse_duration
from knockon.engine import Engine, open_engine
from knockon.miner.rules.parameters import SECOND, Parameters
from knockon.miner.rules.run import Run
from knockon.miner.rules.summarise.held import what_is_held
from knockon.reading import Source, event_periods
from knockon.sources.options import ReadOptions
from knockon.sources.topology import read_topology

__all__ = ["mine"]


def mine(
    source: Source,
    window: str | float = "10m",
    *,
    by: By = "all",
    topology: str | Path | Iterable[tuple[str, str]] | None = None,
    top: int | None = None,
    effect: str | None = None,
    min_count: int = 5,
    cluster: str | Engine | None = None,
    summaries: str | Path | None = None,
    recall: Callable[[], None] | None = None,
    progress: Progress = no_progress,
    **reading: Any,
) -> RuleSet:
    """What `knockon mine` finds in a file, a store or a table; the result's `to_json()` is what it prints.

    `reading` takes `since`, `until` and the other fields of `ReadOptions`. `recall` is called first
    if the run needs events that agents are holding.
    """
    parameters = Parameters(round(parse_duration(window) * SECOND), by, min_count)
    options = ReadOptions(**reading)
    if top is not None and top < 1:
        raise InputError("--top must be 1 or more")
    if topology is not None and by == "host-event":
        raise InputError("--topology is of no use with --by host-event, which tries every pair of hosts")
    neighbours = list(read_topology(topology) if isinstance(topology, str | Path) else topology or ())
    held = what_is_held(source, parameters, options)
    if held and recall:
        recall()
        held = what_is_held(source, parameters, options)
    with open_engine(cluster) as engine:
        folder = None if summaries is None else Path(summaries).absolute()
        found = Run(event_periods(source, options), parameters, engine, neighbours, folder, progress).rules()
    if effect is not None and found.rules:
        everything = len(found.rules)
        found.rules = [rule for rule in found.rules if _matches(rule.consequent, effect)]
        if not found.rules:
            found.notes.append(
                f"None of the {everything:,} rules has an effect that matches {effect!r}. "
                "A pattern is tried on the event, on the host, and on both with a space between."
            )
    found.rules = found.rules[:top]
    found.notes += held
    return found


def _matches(item: Item, pattern: str) -> bool:
    return any(matches_any(name, [pattern]) for name in (item.event, item.host, str(item)) if name)
