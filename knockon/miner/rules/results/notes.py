"""Why a run found no rules, and what to try."""

from knockon.core.rules import Rule
from knockon.core.times import format_duration
from knockon.miner.rules.parameters import SECOND, Parameters, moment

NO_EVENTS = "There are no events to mine. If you gave --since or --until, widen them."


def may_be_jobs(rule: Rule) -> str:
    return (
        f"{rule}: both come by the clock, so they may be two jobs set a moment apart. "
        "A start at an unusual time would settle it."
    )


def why_nothing(frequent: int, parameters: Parameters, has_topology: bool) -> str:
    """`frequent` is how many items started often enough."""
    things = "kinds of event" if parameters.by == "event" else "items"
    wider = "" if parameters.by == "all" else " no --by, which tries every level,"
    if frequent < 2:
        return (
            f"No rules: a rule needs two {things} that each started {parameters.min_count} times or more, "
            f"not counting quick repeats, and this history has {frequent}. "
            f"Try a longer history,{wider} or a lower --min-count."
        )
    if parameters.by != "host-event" and not has_topology:
        wider += " a --topology,"
    return (
        f"No rules: of the {frequent:,} {things} that start often enough, none follows another within "
        f"{format_duration(parameters.window / SECOND)} more often than load, schedules, storms and chance "
        f"explain. Try a longer --window,{wider} a lower --min-count or a longer history."
    )


def only_latest_days(since_s: float) -> str:
    since = moment(round(since_s * SECOND))
    return (
        f"Rules wider than one series were sought in the latest days only, from {since:%Y-%m-%d}: "
        "the whole history is too large for that."
    )


def unused_topology(pair: tuple[str, str], host: str) -> str:
    return (
        f"no pair in the topology, such as {pair[0]!r} and {pair[1]!r}, names two hosts that have events, "
        f"such as {host!r}"
    )
