"""Lay out connected rules in columns, causes to the left of their effects (Sugiyama's method)."""

from __future__ import annotations

import math
import unicodedata
from collections.abc import Container, Mapping
from dataclasses import dataclass, field
from graphlib import TopologicalSorter
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

from knockon.core.events import Item
from knockon.core.rules import Rule

MAX_LABEL_CELLS = 24
MAX_LABELLED_RULES = 16

# In pixels. Labels are set in a monospaced face, so their width is known here.
_CELL, _PADDING, _MARGIN, _SPACING = 7.3, 11, 4, 12
_LABELLED_GAP, _PLAIN_GAP = 136, 64
_LABEL_ROOM = 22  # around a label, that is enough
_LABEL_SHARES = 0.5, 0.42, 0.58, 0.34, 0.66  # of the way along a hop, in order of preference
_SWEEPS = 4

_Hop = tuple[float, float, float, float]  # x and y, from and to


@dataclass(eq=False)
class Box:
    """An item, the "and" of a conjunction, or (with no size) a point that a long arrow passes through."""

    item: Item | None = None
    lines: tuple[str, ...] = ()
    width: float = 0
    height: float = 0
    first: bool = False  # it follows nothing
    critical: bool = False
    column: int = 0
    x: float = 0
    y: float = 0  # of the middle
    before: list[Box] = field(default_factory=list)
    after: list[Box] = field(default_factory=list)


class Arrow(NamedTuple):
    link: str
    rule: Rule
    path: str
    head: str  # empty on the way into an "and"
    label_at: tuple[float, float] | None = None  # the label's middle, which is on the arrow


class Drawing(NamedTuple):
    width: int
    height: int
    boxes: list[Box]
    arrows: list[Arrow]


class _Edge(NamedTuple):
    link: str
    source: Box
    target: Box


def draw(rules: Mapping[str, Rule], effects: Container[Item]) -> Drawing:
    """`effects` are the items that follow another, also by rules that are not drawn."""
    edges = _edges(rules, effects)
    boxes = list(dict.fromkeys(box for edge in edges for box in (edge.source, edge.target)))
    _assign_columns(boxes, edges)
    routes = [_route(edge) for edge in edges]
    columns: list[list[Box]] = [[] for _ in range(1 + max(box.column for box in boxes))]
    for box in dict.fromkeys(box for route in routes for box in route):
        columns[box.column].append(box)
    labelled = len(rules) <= MAX_LABELLED_RULES
    width = _place_across(columns, _LABELLED_GAP if labelled else _PLAIN_GAP)
    height = _place_down(columns)
    hops = [_hops(edge, route) for edge, route in zip(edges, routes, strict=True)]
    arrows = [
        _arrow(edge, rules[edge.link], own, edge.source is not route[0])
        for edge, route, own in zip(edges, routes, hops, strict=True)
    ]
    if labelled:
        places = _label_places(hops)
        arrows = [
            arrow._replace(label_at=at) if arrow.head else arrow
            for arrow, at in zip(arrows, places, strict=True)
        ]
    return Drawing(round(width), round(height), boxes, arrows)


def _edges(rules: Mapping[str, Rule], effects: Container[Item]) -> list[_Edge]:
    boxes: dict[Item, Box] = {}
    edges = []
    for link, rule in rules.items():
        causes = [
            boxes.setdefault(item, _item_box(item, first=item not in effects)) for item in rule.antecedent
        ]
        effect = _item_box(rule.consequent, first=False)
        if rule.consequent not in rule.antecedent:  # A kind that spreads to neighbours is drawn twice.
            effect = boxes.setdefault(rule.consequent, effect)
        effect.critical |= rule.severity == "critical"
        last = causes[0]
        if len(causes) > 1:
            last = Box(lines=("and",), width=36, height=22)
            edges += [_Edge(link, cause, last) for cause in causes]
        edges.append(_Edge(link, last, effect))
    return edges


def _item_box(item: Item, first: bool) -> Box:
    names = item.host, *(f"{label}={value}" for label, value in sorted(item.labels.items())), item.event
    lines, cells = zip(*(_fit(name) for name in names if name is not None), strict=True)
    return Box(
        item, lines, width=max(6, *cells) * _CELL + 2 * _PADDING, height=14 + 15 * len(lines), first=first
    )


def _fit(name: str) -> tuple[str, int]:
    """The name, cut to fit a box, and its width in cells."""
    cells = 0
    for place, letter in enumerate(name):
        cells += 2 if unicodedata.east_asian_width(letter) in "WF" else 1
        if cells > MAX_LABEL_CELLS:
            return name[:place] + "…", cells
    return name, cells


def _assign_columns(boxes: list[Box], edges: list[_Edge]) -> None:
    """Where rules form a cycle, the weakest is the one that points left."""
    earlier: dict[Box, list[Box]] = {box: [] for box in boxes}
    for _, source, target in edges:
        left, right = (target, source) if _leads_to(target, source, earlier) else (source, target)
        earlier[right].append(left)
    order = list(TopologicalSorter(earlier).static_order())
    for box in order:
        box.column = max((other.column + 1 for other in earlier[box]), default=0)
    for box in reversed(order):  # Draw each cause up to its nearest effect.
        later = [other.column - 1 for other in boxes if box in earlier[other]]
        if len(later) > len(earlier[box]):
            box.column = min(later)


def _leads_to(start: Box, goal: Box, earlier: dict[Box, list[Box]]) -> bool:
    seen, frontier = {goal}, {goal}
    while frontier := {other for box in frontier for other in earlier[box]} - seen:
        seen |= frontier
    return start in seen


def _route(edge: _Edge) -> list[Box]:
    """The boxes on an arrow's way from left to right, one a column."""
    left, right = sorted((edge.source, edge.target), key=lambda box: box.column)
    route = [left, *(Box(column=column) for column in range(left.column + 1, right.column)), right]
    for one, other in pairwise(route):
        one.after.append(other)
        other.before.append(one)
    return route


def _place_across(columns: list[list[Box]], gap: float) -> float:
    x: float = _MARGIN
    for column in filter(None, columns):
        widest = max(box.width for box in column)
        for box in column:
            box.width = widest if box.item or not box.lines else box.width
            box.x = x + (widest - box.width) / 2
        x += widest + gap
    return x - gap + _MARGIN


def _place_down(columns: list[list[Box]]) -> float:
    """Move each box towards its neighbours, sweeping left and right in turn. This undoes most crossings."""
    for column in columns:
        _stack(column, dict.fromkeys(column, 0))
    for sweep in range(2 * _SWEEPS):
        for column in reversed(columns) if sweep % 2 == 0 else columns:
            wishes = {
                box: fmean(other.y for other in (box.before if sweep % 2 else box.after) or [box])
                for box in column
            }
            column.sort(key=wishes.__getitem__)
            _stack(column, wishes)
    boxes = [box for column in columns for box in column]
    top = min(box.y - box.height / 2 for box in boxes) - _MARGIN
    for box in boxes:
        box.y -= top
    return max(box.y + box.height / 2 for box in boxes) + _MARGIN


def _stack(column: list[Box], wishes: Mapping[Box, float]) -> None:
    """Place boxes in order, as near their wishes as they go without touching: crowded ones move as a run."""
    runs: list[list[tuple[Box, float]]] = []
    offset = 0.0

    def shift(run: list[tuple[Box, float]]) -> float:
        return fmean(wishes[box] - packed for box, packed in run)

    for box in column:
        runs.append([(box, offset + box.height / 2)])
        offset += box.height + _SPACING
        while len(runs) > 1 and shift(runs[-2]) > shift(runs[-1]):
            runs[-2:] = [runs[-2] + runs[-1]]
    for run in runs:
        moved = shift(run)
        for box, packed in run:
            box.y = packed + moved


def _hops(edge: _Edge, route: list[Box]) -> list[_Hop]:
    drop = 0 if edge.source is route[0] else 14  # clear of an arrow the other way between the same boxes
    return [(one.x + one.width, one.y + drop, other.x, other.y + drop) for one, other in pairwise(route)]


def _arrow(edge: _Edge, rule: Rule, hops: list[_Hop], backward: bool) -> Arrow:
    curves = (
        f"{x1:.0f} {y1:.0f}C{(x1 + x2) / 2:.0f} {y1:.0f} {(x1 + x2) / 2:.0f} {y2:.0f} {x2:.0f} {y2:.0f}"
        for x1, y1, x2, y2 in hops
    )
    x1, y1, x2, y2 = hops[0] if backward else hops[-1]
    head = f"M{x1:.0f} {y1:.0f}l8 -4v8z" if backward else f"M{x2:.0f} {y2:.0f}l-8 -4v8z"
    return Arrow(edge.link, rule, "M" + "L".join(curves), head if edge.target.item else "")


def _label_places(arrows: list[list[_Hop]]) -> list[tuple[float, float]]:
    """For each arrow, the point on it that is furthest from the other arrows and their labels."""
    points = [[_point(hop, share) for hop in hops for share in _LABEL_SHARES] for hops in arrows]
    places: list[tuple[float, float]] = []
    for own in points:
        others = [point for theirs in points if theirs is not own for point in theirs]

        def room(point: tuple[float, float], others: list[tuple[float, float]] = others) -> float:
            # A label is about five times as wide as it is high.
            from_labels = (max(abs(point[0] - x) / 5, abs(point[1] - y)) for x, y in places)
            return min(
                _LABEL_ROOM, *from_labels, *(3 + math.dist(point, other) for other in others), math.inf
            )

        places.append(max(own, key=room))
    return [(round(x), round(y)) for x, y in places]


def _point(hop: _Hop, share: float) -> tuple[float, float]:
    """The point that far along a hop's curve."""
    x1, y1, x2, y2 = hop
    across, down = share * (1.5 - 1.5 * share + share**2), share**2 * (3 - 2 * share)
    return x1 + (x2 - x1) * across, y1 + (y2 - y1) * down
