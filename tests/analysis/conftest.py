import shutil

import pytest

from knockon.core.events import Event, Item, Sample
from knockon.core.rules import Rule, RuleSet
from knockon.store import Store

CPU = {"db1": [10, 20, 60], "db2": [50, 50, 50], "web1": [100, 70, 100]}


@pytest.fixture(scope="session")
def filled_folder(tmp_path_factory):
    """Three hosts on two sites, each with three samples a minute apart, one event and one rule."""
    store = Store(tmp_path_factory.mktemp("store"), create=True)
    for host, values in CPU.items():
        site = "us" if host == "web1" else "eu"
        store.append_samples(
            [Sample(60 * at, host, {"cpu": cpu, "mem": 100}) for at, cpu in enumerate(values)], site
        )
    store.append_events([Event(30, host, "restart") for host in CPU])
    pairs = [(Item(host="db1", event="restart"), Item(host=host, event="slow")) for host in CPU]
    store.write_rules(RuleSet(rules=[Rule(antecedent=(a,), consequent=b, confidence=1) for a, b in pairs]))
    return store.location


@pytest.fixture
def store(filled_folder, tmp_path):
    return Store(shutil.copytree(filled_folder, tmp_path / "store"))
