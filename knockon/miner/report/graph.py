"""The cause graph: which rules to draw, in which groups."""

import heapq
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from knockon.core.events import Item
from knockon.core.rules import Rule
from knockon.miner.report.layout import Drawing, draw

MAX_RULES_IN_GROUP = 40  # past this, arrows cannot be followed by eye


class CauseGraph(NamedTuple):
    groups: list[Drawing]
    drawn: int
    left_out: int


def cause_graph(rules: Mapping[str, Rule], limit: int) -> CauseGraph:
    """Draw up to `limit` rules, the largest groups first. `rules` is keyed by link, strongest first."""
    links, ranked = list(rules), list(rules.values())
    groups, drawn = [], 0
    for group in sorted(_groups(ranked), key=len, reverse=True):
        if drawn == limit:
            break
        ranks = sorted(group[: min(MAX_RULES_IN_GROUP, limit - drawn)])
        groups.append(draw({links[rank]: ranked[rank] for rank in ranks}))
        drawn += len(ranks)
    return CauseGraph(groups, drawn, len(ranked) - drawn)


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
