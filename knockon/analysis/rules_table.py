"""Rules as the SQL table `rules`."""

from collections.abc import Collection, Iterable

import pyarrow as pa

from knockon.core.rules import Rule
from knockon.sources.label_maps import LABELS
from knockon.sources.shapes import TIME

_TEXT, _NUMBER = pa.string(), pa.float64()
_SHAPE = pa.schema(
    {
        **dict.fromkeys(("rule", "cause_host", "cause_event", "effect_host", "effect_event"), _TEXT),
        **dict.fromkeys(("count", "episodes"), pa.int64()),
        **dict.fromkeys(("confidence", "lift", "q_value", "lag_p10_s", "lag_p50_s", "lag_p90_s"), _NUMBER),
        **dict.fromkeys(("first", "last"), TIME),
        **dict.fromkeys(("cause_labels", "effect_labels"), LABELS),
        "same": pa.list_(_TEXT),
    }
)


def rules_table(rules: Iterable[Rule], hosts: Collection[str] | None = None) -> pa.Table:
    """A row for each rule or, given `hosts`, for each rule whose items are all on those."""
    own = None if hosts is None else set(hosts)
    rows = [
        dict(zip(_SHAPE.names, _row(rule), strict=True))
        for rule in rules
        if own is None or all(item.host in own for item in (*rule.antecedent, rule.consequent))
    ]
    return pa.Table.from_pylist(rows, _SHAPE)


def _row(rule: Rule) -> tuple[object, ...]:
    lag, life = rule.lag_s, rule.lifetime
    return (
        str(rule),
        " + ".join(dict.fromkeys(item.host for item in rule.antecedent if item.host)) or None,
        " + ".join(item.event for item in rule.antecedent),
        *(rule.consequent.host, rule.consequent.event),
        *(rule.count, rule.episodes, rule.confidence, rule.lift, rule.q_value),
        *((lag.p10, lag.p50, lag.p90) if lag else (None,) * 3),
        *((life.first, life.last) if life else (None,) * 2),
        {name: value for item in rule.antecedent for name, value in item.labels.items()},
        rule.consequent.labels,
        rule.same,
    )
