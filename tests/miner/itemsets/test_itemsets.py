import csv
import re
import resource
import tracemalloc
from contextlib import contextmanager
from functools import partial
from unittest.mock import patch

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import knockon
from knockon.core.events import Event
from knockon.engine import ThreadEngine
from knockon.miner.itemsets.transactions import Transactions
from knockon.sources.shapes import events_table
from knockon.store import Store
from testbed.support import outside_data, run_knockon
from tests.miner.itemsets import naive

FORMS = ["bitsets", "joined", "proposed"]

# Runs of equal baskets give lifetimes, implied items, and slot sets of several words.
baskets = st.lists(
    st.tuples(st.lists(st.sampled_from("abcdef"), max_size=7), st.sampled_from([1, 1, 2, 3, 40])),
    min_size=1,
    max_size=14,
).map(lambda runs: [basket for basket, length in runs for _ in range(length)])
counts = st.sampled_from([1, 2, 3, 5, 40, 41])
layouts = st.tuples(st.sampled_from(FORMS), st.integers(1, 4), st.booleans(), st.sampled_from([1, 3, 1000]))
events = st.lists(
    st.builds(
        lambda time, host, kind, length: Event(time, host, kind, end=length and time + length),
        st.integers(0, 200).map(lambda step: step * 1800),
        st.sampled_from(["db", "web"]),
        st.sampled_from("xyz"),
        st.sampled_from([None, 1, 3600, 100_000]),
    ),
    min_size=1,
    max_size=40,
    unique_by=lambda event: (event.time, event.host, event.event),
)


@contextmanager
def laid_out(form, workers, by_time, batch):
    """Force on small inputs the forms, partitions and batches that large ones get."""
    with (
        patch("knockon.miner.itemsets.transactions.bitsets_are_quicker", lambda *_: form == "bitsets"),
        patch("knockon.miner.itemsets.candidates.ROWS_PER_JOIN", 1e9 if form == "proposed" else 0),
        patch("knockon.miner.itemsets.baskets.MIN_PARTITION_ITEMS", 1),
        patch("knockon.miner.itemsets.transactions.MIN_SHARE", 0 if by_time else 1000),
        patch("knockon.miner.itemsets.transactions.MIN_SHARED_ITEMSETS", 2),
        patch("knockon.miner.itemsets.budget.MAX_BATCH", batch),
        patch("knockon.miner.itemsets.rules.BATCH_RULES", 12 * batch),
    ):
        yield ThreadEngine(workers)


def numbered(baskets):
    return dict(enumerate(map(set, baskets)))


def as_dict(table):
    found = {frozenset(row["items"]): (row["count"], row["first"], row["last"]) for row in table.to_pylist()}
    assert len(found) == len(table)
    return found


@settings(max_examples=100)
@given(baskets, counts, layouts)
def test_counts_and_lifetimes_equal_the_naive_twins(baskets, min_count, layout):
    with laid_out(*layout) as engine:
        table = knockon.frequent_itemsets(baskets, min_count, cluster=engine)
    assert as_dict(table) == naive.itemsets(numbered(baskets), min_count)
    assert all(items == sorted(items) for items in table["items"].to_pylist())


@given(baskets, counts, st.integers(1, 6))
def test_an_itemset_at_the_size_limit_is_closed_only_if_no_larger_one_matches_it(baskets, min_count, size):
    expected = naive.closed(naive.itemsets(numbered(baskets), min_count))
    table = knockon.frequent_itemsets(baskets, min_count, closed=True, max_size=size)
    assert as_dict(table) == {itemset: tally for itemset, tally in expected.items() if len(itemset) <= size}


@settings(max_examples=40)
@given(baskets, counts, layouts, st.sampled_from([0, 0.5, 0.8, 1]), st.booleans(), st.integers(1, 4))
def test_rules_equal_the_naive_twins(baskets, min_count, layout, least, in_lifetime, max_consequent):
    options = {"confidence_over": "lifetime" if in_lifetime else "all", "max_consequent": max_consequent}
    with laid_out(*layout) as engine:
        table = knockon.association_rules(baskets, min_count, min_confidence=least, cluster=engine, **options)
        top = knockon.association_rules(baskets, min_count, min_confidence=least, top=3, **options)
    expected = naive.rules(numbered(baskets), min_count, max_consequent)
    expected = {sides: measures for sides, measures in expected.items() if measures[in_lifetime] >= least}
    assert len(table) == len(expected)
    for rule in table.to_pylist():
        measures = expected.pop((frozenset(rule["antecedent"]), frozenset(rule["consequent"])))
        assert (rule["confidence"], rule["lifetime_confidence"], rule["lift"]) == pytest.approx(measures)
    assert top.to_pylist() == table[:3].to_pylist()


@settings(max_examples=30)
@given(events, st.integers(1, 4), layouts)
def test_an_event_is_active_in_every_slot_from_its_start_to_its_end(events, min_count, layout):
    slots = {}
    for event in events:
        for slot in range(event.time // 3600, (event.end or event.time) // 3600 + 1):
            slots.setdefault(slot, set()).add(f"{event.host}:{event.event}")
    with laid_out(*layout) as engine:
        table = knockon.frequent_itemsets(events_table(events), min_count, slot="1h", cluster=engine)
    assert {
        itemset: (count, first.timestamp() / 3600, last.timestamp() / 3600)
        for itemset, (count, first, last) in as_dict(table).items()
    } == naive.itemsets(slots, min_count)


def test_slot_sets_longer_than_a_block_lose_nothing_at_the_seams():
    active = np.random.default_rng(1).random((40_000, 3)) < [0.9, 0.8, 0.7]
    active[:17_000, 2] = False
    baskets = [np.flatnonzero(row).tolist() for row in active]
    itemsets, rules = naive.itemsets(numbered(baskets), 5), naive.rules(numbered(baskets), 5, 1)
    for form in FORMS:
        with laid_out(form, 1, True, 1000) as engine:
            assert as_dict(knockon.frequent_itemsets(baskets, 5, cluster=engine)) == itemsets
            found = knockon.association_rules(baskets, 5, min_confidence=0, cluster=engine)
        assert sorted(found["lifetime_confidence"].to_pylist()) == sorted(each[1] for each in rules.values())


def test_lifetimes_that_share_just_enough_slots_are_counted_and_shorter_ones_are_not():
    with patch.object(Transactions, "tally", autospec=True, side_effect=Transactions.tally) as tally:
        found = knockon.frequent_itemsets([["a"], ["a", "b"], ["a", "b", "c"], ["b", "c"], ["c"]], 2)
    assert len(found) - 3 == len(tally.call_args.args[1]) == 2  # a and c share one slot


def test_a_support_on_the_boundary_is_frequent():
    assert len(knockon.frequent_itemsets([["a"]] * 7 + [[]] * 93, min_support=0.07)) == 1


def test_top_keeps_the_most_frequent():
    table = knockon.frequent_itemsets([["a", "b"], ["b", "c"], ["b", "c"]], 1, top=2)
    assert table["items"].to_pylist() == [["b"], ["c"]]


def test_a_store_is_a_source_and_levels_are_no_choice(tmp_path):
    store = Store(tmp_path, create=True)
    store.append_events([Event(1e9, "db", "down")])
    assert knockon.frequent_itemsets(store, 1)["items"].to_pylist() == [["db:down"]]
    with pytest.raises(knockon.InputError, match="host-event or event"):
        knockon.frequent_itemsets(store, 1, by="all")


def test_two_items_never_share_a_name():
    table = knockon.frequent_itemsets(events_table([Event(0, "a:b", "c"), Event(60, "a", "b:c")]), 1)
    assert sorted(table["items"].to_pylist()) == [["a:b:c"], ["a\\:b:c"]]


@pytest.mark.limit("the baskets, itemsets and rules of `itemsets`")
def test_past_the_memory_budget_it_names_a_count_and_a_size_that_do_fit():
    baskets = [list(range(size)) for size in range(40)]
    with pytest.raises(knockon.InputError, match="memory budget of 8 MiB") as refusal:
        knockon.frequent_itemsets(baskets, 1, memory="8MB")
    count, size = map(int, re.search(r"--min-count (\d+).*--max-size (\d+)", str(refusal.value)).groups())
    assert len(knockon.frequent_itemsets(baskets, count, memory="8MB")) > 10_000
    assert len(knockon.frequent_itemsets(baskets, 1, max_size=size, memory="8MB")) > 5_000


@pytest.mark.heavy
@pytest.mark.limit("the baskets, itemsets and rules of `itemsets`")
@pytest.mark.parametrize(
    "mine", [knockon.frequent_itemsets, partial(knockon.association_rules, min_confidence=0)]
)
def test_a_run_stays_within_its_budget_whether_it_is_refused_or_takes_the_advice(mine):
    baskets, size = [list(range(size)) for size in range(60)], None
    tracemalloc.start()
    try:
        for _ in range(3):  # the itemsets may be refused, and then their rules
            try:
                found = mine(baskets, 1, max_size=size, memory="1.5GB")
                break
            except knockon.InputError as refusal:
                size = int(re.search(r"--max-size (\d+)", str(refusal))[1])
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert len(found) > 1_000_000
    assert peak < 1.5 * 2**30


@pytest.mark.heavy
@pytest.mark.limit("the baskets, itemsets and rules of `itemsets`")
def test_the_default_budget_is_half_of_what_the_process_may_still_take(tmp_path):
    (tmp_path / "b.dat").write_text(" ".join(map(str, range(60))))
    limited = partial(resource.setrlimit, resource.RLIMIT_AS, (4 << 30, 4 << 30))
    refusal = run_knockon(
        "itemsets", tmp_path / "b.dat", "--min-count", 1, status=2, preexec_fn=limited
    ).stderr
    assert 100 < int(re.search(r"budget of ([\d,]+) MiB", refusal)[1].replace(",", "")) < 2048


@pytest.mark.limit("the baskets, itemsets and rules of `itemsets`")
def test_too_many_rules_or_slots_are_refused_too():
    with pytest.raises(knockon.InputError, match=r"The rules of \d+ items would pass"):
        knockon.association_rules([range(12)], 1, min_confidence=0, max_consequent=9, memory="8MB")
    with pytest.raises(knockon.InputError, match="longer --slot"):
        knockon.frequent_itemsets(events_table([Event(0, "db", "down", end=1e9)]), 1, slot="1ms")


@pytest.mark.parametrize("baskets", [[], ["ab"], [[1, "a"]], [[None]], 7, pa.array([1, 2]), [[["a"]]]])
def test_what_is_not_baskets_is_refused(baskets):
    with pytest.raises(knockon.InputError, match="baskets are lists of items"):
        knockon.frequent_itemsets(baskets, 1)


@pytest.mark.parametrize("case", range(8))
def test_the_fimi_files_give_the_known_answers(case):
    with outside_data("itemsets/expected.tsv").open() as file:
        expected = list(csv.DictReader(file, delimiter="\t"))[case]
    baskets = knockon.read_baskets(outside_data(f"itemsets/{expected['file']}"))
    min_count = int(expected["min_count"])
    itemsets = knockon.frequent_itemsets(baskets, min_count)
    sizes = np.bincount(itemsets["items"].combine_chunks().value_lengths())[1:]
    assert len(baskets) == int(expected["baskets"])
    assert ",".join(map(str, sizes)) == expected["itemsets_by_size"]
    assert itemsets["count"].to_numpy().sum() == int(expected["sum_of_counts"])
    if int(expected["rules"]) < 100_000:  # Millions take seconds, and are found in the same way.
        rules = knockon.association_rules(baskets, min_count, min_confidence=0.8, confidence_over="all")
        assert len(rules) == int(expected["rules"])
