"""A rule set as sentences for a terminal, and as rows for a spreadsheet."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import timedelta

import pyarrow as pa

from knockon.core.events import Item
from knockon.core.rules import History, Rule, RuleSet, Schedule, Storm
from knockon.core.times import format_duration
from knockon.core.words import first_few, in_words, plural

MAX_LINES = 20  # of schedules, and of storms


def sentences(found: RuleSet) -> Iterator[str]:
    """The lines that `knockon mine` prints."""
    if not found.history:
        return
    history = found.history
    length = format_duration((history.last - history.first).total_seconds())
    events, hosts = plural(history.events, "event"), plural(history.hosts, "host")
    yield f"{plural(len(found.rules), 'rule')} in {events} of {hosts} over {length}"
    yield from (f"  {rule_sentence(rule, history)}" for rule in found.rules)
    if found.schedules:
        lines = _at_most(list(_schedule_lines(found.schedules)))
        yield from ("", plural(len(found.schedules), "schedule"), *lines)
    if found.storms:
        yield from ("", plural(len(found.storms), "storm"), *_at_most(list(map(_storm_line, found.storms))))


def rule_sentence(rule: Rule, history: History) -> str:
    """As in "db1 io_wait → web3 http_5xx, 82% of 50, after about 45 s"."""
    share = f"{rule.confidence:.0%}" if rule.confidence >= 0.01 else f"{rule.confidence:.2%}"
    parts = [f"{rule} {level(rule)}".rstrip(), f"{share} of {rule.episodes:,}"]
    if rule.lag_s:
        parts.append(f"after about {format_duration(rule.lag_s.p50)}" if rule.lag_s.p50 else "at once")
    if rule.lifetime and rule.lifetime.last - rule.lifetime.first < (history.last - history.first) / 2:
        short = rule.lifetime.last - rule.lifetime.first < timedelta(days=3)
        first, last = (
            f"{at:%Y-%m-%d %H:%M}" if short else f"{at:%Y-%m-%d}"
            for at in (rule.lifetime.first, rule.lifetime.last)
        )
        parts.append(f"only from {first} to {last}")
    return ", ".join(parts)


def level(rule: Rule) -> str:
    """What ties a rule's two sides together, or "" if its items say it all.

    >>> from msgspec.structs import replace
    >>> rule = Rule(antecedent=(Item(event="a"),), consequent=Item(event="b"), confidence=1)
    >>> [level(replace(rule, same=same)) for same in (None, ("cluster", "service"), ())]
    ['on the same host', 'with the same cluster and service', 'anywhere']
    """
    if rule.reach and rule.reach.neighbour:
        return "on the same host or a neighbour" if rule.reach.same_host else "on a neighbour"
    if rule.shared == ("host",):
        return "on the same host"
    if rule.shared:
        return f"with the same {in_words(rule.shared)}"
    return "" if rule.consequent.host or rule.consequent.labels else "anywhere"


def rule_table(found: RuleSet) -> pa.Table:
    """A row for each rule."""
    rules = found.rules
    columns = {
        "antecedent": (pa.string(), [" + ".join(map(str, rule.antecedent)) for rule in rules]),
        "consequent": (pa.string(), [str(rule.consequent) for rule in rules]),
        **{name: (pa.int64(), [getattr(rule, name) for rule in rules]) for name in ("count", "episodes")},
        **{
            name: (pa.float64(), [getattr(rule, name) for rule in rules])
            for name in ("confidence", "lift", "q_value")
        },
        **{
            f"lag_{name}_s": (pa.float64(), [getattr(rule.lag_s, name) for rule in rules])
            for name in ("p10", "p50", "p90")
        },
        **{
            name: (pa.timestamp("us", "UTC"), [getattr(rule.lifetime, name) for rule in rules])
            for name in ("first", "last")
        },
        "same": (pa.string(), [" ".join(rule.shared) for rule in rules]),
    }
    return pa.table({name: pa.array(values, kind) for name, (kind, values) in columns.items()})


def _schedule_lines(schedules: Sequence[Schedule]) -> Iterator[str]:
    hosts = defaultdict(list)
    for schedule in schedules:
        hosts[schedule.event, schedule.period_s].append(schedule.host or "any host")
    for (event, period_s), names in sorted(hosts.items()):
        yield f"  {event} every {format_duration(period_s)} on {first_few(names, len(names))}"


def _storm_line(storm: Storm) -> str:
    span = f" within about {format_duration(storm.span_s)}" if storm.span_s else ""
    return f"  {_members(storm.items)} started together{span}, {storm.count:,} times"


def _members(items: Sequence[Item]) -> str:
    kinds = Counter(item.event for item in items)
    hosts = plural(len({item.host for item in items}), "host")
    return f"{first_few((kind for kind, _ in kinds.most_common()), len(kinds))} on {hosts}"


def _at_most(lines: list[str]) -> list[str]:
    return [*lines[:MAX_LINES], "  --format json lists the rest"] if len(lines) > MAX_LINES + 1 else lines
