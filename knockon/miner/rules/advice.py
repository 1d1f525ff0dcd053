"""Why a run found no rules, and what to try."""

import numpy as np

from knockon.core.rules import Rule
from knockon.core.times import format_duration
from knockon.miner.rules.census import Census
from knockon.miner.rules.search import SECOND, Search

NO_EVENTS = "There are no events to mine. If you gave --since or --until, widen them."


def may_be_jobs(rule: Rule) -> str:
    return (
        f"{rule}: both come by the clock, so they may be two jobs set a moment apart. "
        "A start at an unusual time would settle it."
    )


def why_nothing(census: Census, search: Search, has_topology: bool) -> str:
    by_kind = search.by == "event"
    episodes = (
        np.bincount(np.unique(census.kinds, return_inverse=True)[1], census.episodes)
        if by_kind
        else census.episodes
    )
    frequent = int(np.count_nonzero(episodes >= search.min_count))
    things = "kinds of event" if by_kind else "items (an event on a host)"
    pooling = "" if by_kind else " --by event, which pools the hosts,"
    if frequent < 2:
        return (
            f"No rules: a rule needs two {things} that each started {search.min_count} times or more, not "
            f"counting quick repeats, and this history has {frequent}. "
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
        f"{format_duration(search.window / SECOND)} more often than load, schedules, storms and chance "
        f"explain. Try a longer --window,{wider} or a longer history."
    )
