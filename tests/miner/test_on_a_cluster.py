"""A cluster gives what one process gives. These tests are together so that they share one."""

import pytest

import knockon
from knockon.core.events import Event
from knockon.engine import ThreadEngine, open_engine
from knockon.miner.simulate import Fleet, simulate
from knockon.miner.simulate.estate import Estate, simulate_estate
from knockon.reading.importing import import_source
from knockon.sources.shapes import events_table
from knockon.store import Store


@pytest.mark.parametrize("partitions, min_count", [(1, 2), (5, 2), (2, 16)])
def test_itemsets_and_their_rules(cluster, partitions, min_count):
    events = [Event(9000 * step, "db", "xyz"[step % 3], end=9000 * step + 40_000) for step in range(50)]
    options = {"source": events_table(events), "min_count": min_count, "slot": "6h", "min_confidence": 0.3}
    alone = knockon.association_rules(**options).to_pylist()
    with open_engine(cluster) as engine:
        engine.slots = engine.machines = partitions
        assert knockon.association_rules(**options, cluster=engine).to_pylist() == alone != []


def test_rules_from_a_store_whose_events_the_client_never_sees(cluster, tmp_path):
    events, truth = simulate(
        Fleet(hosts=10, days=3, by="event", rate_per_day=25, flapping_share=1, flap_repeats=9)
    )
    import_source(events, store := Store(tmp_path, create=True))
    alone = knockon.mine(store, topology=truth.topology)
    with open_engine(cluster) as engine:
        assert knockon.mine(store, cluster=engine, topology=truth.topology) == alone
    assert alone.rules
    assert engine.traffic.sent + engine.traffic.received < 4 * len(events)


def test_rules_between_labelled_alerts_on_any_number_of_threads_too(cluster):
    events = events_table(
        simulate_estate(Estate(seed=2, days=4, outages_per_day=20, noise_per_day=100)).events
    )
    alone = knockon.mine(events, cluster=ThreadEngine(1))
    with open_engine(cluster) as engine:
        assert knockon.mine(events, cluster=engine) == alone == knockon.mine(events, cluster=ThreadEngine(5))
    assert len(alone.rules) > 10
