from itertools import combinations, permutations

from hypothesis import given
from hypothesis import strategies as st

from knockon.core.events import Item
from knockon.core.rules import Rule
from knockon.render.graph import (
    MAX_GRID_SIDE,
    MAX_RULES_IN_DENSE_GROUP,
    MAX_RULES_IN_GROUP,
    cause_graph,
)
from knockon.render.graph_layout import MAX_LABEL_CELLS


def graph_of(*chains, limit=1000):
    """Each chain is its causes and then its effect."""
    rules = [
        Rule(
            antecedent=tuple(Item(event=str(name)) for name in causes),
            consequent=Item(event=str(effect)),
            confidence=0.5,
        )
        for *causes, effect in chains
    ]
    return cause_graph({f"#{number}": rule for number, rule in enumerate(rules)}, limit)


def left_to_right(drawing):
    return [box.lines[-1] for box in sorted(drawing.boxes, key=lambda box: (box.x, box.lines))]


def test_a_chain_reads_from_left_to_right_and_unrelated_rules_stand_apart():
    graph = graph_of("xy", "bc", "ab")
    assert [left_to_right(group) for group in graph.groups] == [["a", "b", "c"], ["x", "y"]]


def test_an_item_is_not_called_first_just_because_its_cause_is_not_drawn():
    assert [box.first for box in graph_of("bc").groups[0].boxes] == [True, False]
    assert [box.first for box in graph_of("bc", "ab", limit=1).groups[0].boxes] == [False, False]


def test_a_conjunction_meets_in_an_and():
    assert left_to_right(graph_of("abc").groups[0]) == ["a", "b", "and", "c"]


def test_in_a_cycle_the_weakest_rule_points_back():
    assert left_to_right(graph_of("bc", "ab", "ca").groups[0]) == ["a", "b", "c"]


def test_a_long_name_is_cut_to_fit_its_box():
    cause, effect = graph_of(("x" * 500, "满" * 500)).groups[0].boxes
    assert cause.lines == ("x" * MAX_LABEL_CELLS + "…",)
    assert effect.lines == ("满" * (MAX_LABEL_CELLS // 2) + "…",)


def test_a_large_group_keeps_its_strongest_rules_and_counts_the_rest():
    graph = graph_of(*(("hub", number) for number in range(100)))
    assert [arrow.link for arrow in graph.groups[0].arrows] == [f"#{n}" for n in range(MAX_RULES_IN_GROUP)]
    assert graph.left_out == 100 - MAX_RULES_IN_GROUP


def test_a_dense_group_is_also_shown_whole_as_a_grid():
    graph = graph_of(*permutations(range(12), 2))
    assert graph.drawn == MAX_RULES_IN_DENSE_GROUP
    assert len(graph.grid.cells) == 12 * 11
    assert [item.event for item in graph.grid.effects] == [str(number) for number in range(12)]
    assert graph_of(*permutations(range(MAX_GRID_SIDE + 1), 2)).grid is None


@given(st.lists(st.lists(st.integers(0, 14), min_size=2, max_size=3), max_size=50), st.integers(1, 60))
def test_boxes_never_overlap_or_leave_the_picture(chains, limit):
    graph = graph_of(*chains, limit=limit)
    assert len({arrow.link for group in graph.groups for arrow in group.arrows}) == graph.drawn <= limit
    for group in graph.groups:
        for box in group.boxes:
            assert 0 <= box.x <= group.width - box.width
            assert box.height / 2 <= box.y <= group.height - box.height / 2
        for one, other in combinations(group.boxes, 2):
            beside = one.x + one.width <= other.x or other.x + other.width <= one.x
            assert beside or abs(one.y - other.y) >= (one.height + other.height) / 2


def test_each_label_is_on_its_own_arrow_and_clear_of_the_others_where_arrows_fork_join_and_cross():
    [drawing] = graph_of("ax", "ay", "bx", "by", "bz").groups
    boxes = {box.item: box for box in drawing.boxes}
    for arrow in drawing.arrows:
        cause, effect = boxes[arrow.rule.antecedent[0]], boxes[arrow.rule.consequent]
        x, y = arrow.label_at
        assert cause.x + cause.width < x < effect.x
        assert min(cause.y, effect.y) - 1 <= y <= max(cause.y, effect.y) + 1
    for (x, y), (other_x, other_y) in combinations([arrow.label_at for arrow in drawing.arrows], 2):
        assert abs(y - other_y) >= 10 or abs(x - other_x) >= 70
