"""Why a run found no rules, and what to try."""

import numpy as np

from knockon.core.rules import Rule
from knockon.core.times import format_duration
from knockon.miner.rules.parameters import SECOND, Parameters
from knockon.miner.rules.summarise.catalog import Catalog

NO_EVENTS = "There are no events to mine. If you gave --since or --until, widen them."


def may_be_jobs(rule: Rule) -> str:
    return (
        f"{rule}: both come by the clock, so they may be two jobs set a moment apart. "
        "A start at an unusual time would settle it."
    )


def why_nothing(catalog: Catalog, parameters: Parameters, has_topology: bool) -> str:
    by_kind = parameters.by == "event"
    episodes = (
        np.bincount(np.unique(catalog.kinds, return_inverse=True)[1], catalog.episodes)
        if by_kind
        else catalog.episodes
    )
    frequent = int(np.count_nonzero(episodes >= parameters.min_count))
    things = "kinds of event" if by_kind else "items (an event on a host)"
    pooling = "" if by_kind else " --by event, which pools the hosts,"
    if frequent < 2:
        return (
            f"No rules: a rule needs two {things} that each started {parameters.min_count} times or more, "
            f"not counting quick repeats, and this history has {frequent}. "
            f"Try a longer history,{pooling} or a lower --min-count."
        )
    if not by_kind:
        wider = pooling
    elif has_topology:
        wider = " --by host-event, which tries every pair of hosts,"
    else:
        wider = " a --topology or --by host-event to look across hosts,"
    return (
        f"No rules: of the {frequent:,} {things} that start often enough, none follows another within "
        f"{format_duration(parameters.window / SECOND)} more often than load, schedules, storms and chance "
        f"explain. Try a longer --window,{wider} or a longer history."
    )
