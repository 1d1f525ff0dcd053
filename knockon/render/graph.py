"""The cause graph: which rules to draw, in which groups."""

import heapq
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from knockon.core.events import Item
from knockon.core.rules import Rule
from knockon.render.graph_layout import Drawing, draw

# Past these, arrows cannot be followed by eye, and a grid of causes by effects says it better.
MAX_RULES_IN_GROUP = 40
MAX_RULES_IN_DENSE_GROUP = 24
MAX_GRID_SIDE = 60
_DENSE_RULES_PER_ITEM = 1.4


class Grid(NamedTuple):
    causes: list[tuple[Item, ...]]
    effects: list[Item]
    cells: dict[tuple[tuple[Item, ...], Item], tuple[str, Rule]]


class CauseGraph(NamedTuple):
    groups: list[Drawing]
    grid: Grid | None  # all of the largest group, where it is too dense to draw whole
    drawn: int
    left_out: int


def cause_graph(rules: Mapping[str, Rule], limit: int) -> CauseGraph:
    """Draw up to `limit` rules, the largest groups first. `rules` is keyed by link, strongest first."""
    ranked = list(rules.items())
    groups = sorted(_groups(list(rules.values())), key=len, reverse=True)
    effects = {rule.consequent for rule in rules.values()}
    drawings, drawn = [], 0
    for group in groups:
        if drawn == limit:
            break
        dense = _is_dense([ranked[rank][1] for rank in group])
        most = min(MAX_RULES_IN_DENSE_GROUP if dense else MAX_RULES_IN_GROUP, limit - drawn)
        drawings.append(draw(dict(ranked[rank] for rank in sorted(group[:most])), effects))
        drawn += min(most, len(group))
    grid = _grid(dict(ranked[rank] for rank in groups[0])) if groups else None
    return CauseGraph(drawings, grid, drawn, len(ranked) - drawn)


def items_of(rule: Rule) -> tuple[Item, ...]:
    return (*rule.antecedent, rule.consequent)


def _groups(rules: list[Rule]) -> Iterator[list[int]]:
    """The ranks of connected rules. Each group grows from its strongest, so any first part is connected."""
    touching = defaultdict(list)
    for rank, rule in enumerate(rules):
        for item in items_of(rule):
            touching[item].append(rank)
    taken: set[int] = set()
    for seed in range(len(rules)):
        group, frontier = [], [seed]
        while frontier:
            if (rank := heapq.heappop(frontier)) in taken:
                continue
            taken.add(rank)
            group.append(rank)
            for item in items_of(rules[rank]):
                for neighbour in touching.pop(item, ()):
                    heapq.heappush(frontier, neighbour)
        if group:
            yield group


def _is_dense(rules: Collection[Rule]) -> bool:
    items = {item for rule in rules for item in items_of(rule)}
    return len(rules) > max(MAX_RULES_IN_DENSE_GROUP, _DENSE_RULES_PER_ITEM * len(items))


def _grid(rules: Mapping[str, Rule]) -> Grid | None:
    causes = {rule.antecedent for rule in rules.values()}
    effects = {rule.consequent for rule in rules.values()}
    if not _is_dense(rules.values()) or max(len(causes), len(effects)) > MAX_GRID_SIDE:
        return None
    return Grid(
        sorted(causes, key=lambda items: (len(items), *map(_natural_order, items))),
        sorted(effects, key=_natural_order),
        {(rule.antecedent, rule.consequent): (link, rule) for link, rule in rules.items()},
    )


def _natural_order(item: Item) -> str:
    """Puts web2 before web10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(item))
