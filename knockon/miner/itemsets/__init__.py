"""MapReduce-Apriori with lifetimes: filter, merge into transactions, count level by level, derive rules.

>>> baskets = [["disk", "db"], ["disk", "db", "web"], ["web"], ["disk", "db"], ["disk"]]
>>> frequent_itemsets(baskets, min_count=3).to_pylist()[-1]
{'items': ['db', 'disk'], 'count': 3, 'first': 0, 'last': 3}
>>> rule = association_rules(baskets, min_count=3, min_confidence=0.9).to_pylist()[0]
>>> rule["antecedent"], rule["consequent"], rule["confidence"], rule["lifetime_confidence"]
(['disk'], ['db'], 0.75, 1.0)
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, get_args

import numpy as np
import pyarrow as pa

from knockon.core.errors import InputError
from knockon.core.progress import Progress, no_progress
from knockon.core.rules import By
from knockon.core.times import parse_duration
from knockon.engine import Engine, open_engine
from knockon.engine.memory import memory_budget
from knockon.miner.itemsets.apriori import ANY_SIZE, Apriori
from knockon.miner.itemsets.baskets import basket_transactions, is_basket_file, read_baskets
from knockon.miner.itemsets.budget import OverBudget
from knockon.miner.itemsets.events import event_transactions
from knockon.miner.itemsets.rules import ConfidenceOver, RuleFinder, Rules
from knockon.miner.itemsets.tables import itemset_table, rule_table
from knockon.miner.itemsets.transactions import MinCount
from knockon.reading import event_periods
from knockon.sources.options import ReadOptions
from knockon.store import Store

__all__ = ["association_rules", "frequent_itemsets", "read_baskets"]


def frequent_itemsets(
    source: Any, min_count: int | None = None, *, top: int | None = None, **options: Any
) -> pa.Table:
    """Every frequent itemset, smallest first, or the `top` most frequent: `items, count, first, last`.

    `source` is baskets, a basket file or any source of events. The options are the command's.
    """
    _require(top is None or top >= 1, "--top must be 1 or more")
    with _open_search(source, min_count, **options) as search:
        levels = search.levels()
    table = itemset_table(levels[: search.max_size], search.transactions)
    if search.closed:
        table = table.filter(
            np.concatenate([search.wanted(levels, level) for level in levels[: search.max_size]])
        )
    return table if top is None else _best(table, ["count"], top)


def association_rules(
    source: Any,
    min_count: int | None = None,
    *,
    min_confidence: float,
    confidence_over: ConfidenceOver = "lifetime",
    max_consequent: int = 1,
    top: int | None = None,
    **options: Any,
) -> pa.Table:
    """The rules among the frequent itemsets that reach a confidence, the most confident first."""
    _require(0 <= min_confidence <= 1, "--min-confidence must be from 0 to 1")
    _require(confidence_over in get_args(ConfidenceOver), "--confidence-over must be lifetime or all")
    _require(max_consequent >= 1, "--max-consequent must be 1 or more")
    _require(top is None or top >= 1, "--top must be 1 or more")
    order = ["confidence" if confidence_over == "all" else "lifetime_confidence", "count"]
    with _open_search(source, min_count, **options) as search:
        levels = search.levels()
        finder = RuleFinder(search.transactions, levels, min_confidence, confidence_over, max_consequent)
        table = rule_table(Rules.none(), search.transactions)
        for level in levels[: search.max_size]:
            search.progress(f"finding rules of {level.size} items", 0, 0)
            for rules in finder.rules(level, np.flatnonzero(search.wanted(levels, level))):
                table = pa.concat_tables([table, rule_table(rules, search.transactions)])
                if top is not None and len(table) > 2 * top:
                    table = _best(table, order, top)
                if 3 * table.get_total_buffer_size() > search.budget:  # sorting copies it
                    advice = f"--max-size {level.size - 1} fits. Use that or a small --top"
                    raise OverBudget(f"The rules of {level.size} items", search.budget, advice)
    return _best(table, order, top)


@contextmanager
def _open_search(
    source: Any,
    min_count: int | None = None,
    *,
    min_support: float | None = None,
    max_size: int | None = None,
    closed: bool = False,
    slot: str | float = "1m",
    by: By = "host-event",
    read_options: ReadOptions | None = None,
    memory: str | int | None = None,
    cluster: str | Engine | None = None,
    progress: Progress = no_progress,
) -> Iterator[Apriori]:
    """Put a source's transactions on an engine."""
    minimum, budget = MinCount(min_count, min_support), memory_budget(memory)
    _require(max_size is None or max_size >= 1, "--max-size must be 1 or more")
    _require(by in ("host-event", "event"), "--by must be host-event or event")
    with open_engine(cluster) as engine:
        progress("reading", 0, 0)
        if is_basket_file(source):
            source = read_baskets(source, budget, read_options.encoding if read_options else None)
        if isinstance(source, str | Path | pa.Table | Store):
            periods = event_periods(source, read_options)
            transactions = event_transactions(periods, minimum, parse_duration(slot), by, budget, engine)
        else:
            transactions = basket_transactions(source, minimum, engine)
        count = minimum.of(transactions.slot_count)
        yield Apriori(transactions, count, budget, max_size or ANY_SIZE, closed, progress)


def _best(table: pa.Table, columns: list[str], top: int | None) -> pa.Table:
    order = np.lexsort([-table[column].to_numpy() for column in reversed(columns)])
    return table.take(order[:top])


def _require(holds: bool, message: str) -> None:
    if not holds:
        raise InputError(message)
