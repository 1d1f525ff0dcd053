import gc

import pytest


@pytest.fixture(autouse=True, scope="module")
def rare_collections():
    """As in a real server. Python's default has the collector visit every loaded module again and again."""
    threshold = gc.get_threshold()
    gc.freeze()
    gc.set_threshold(20_000)
    yield
    gc.set_threshold(*threshold)


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    """Jobs, recalls and backups wait for an admin node's next status, and a stop for unfinished bodies."""
    monkeypatch.setattr("knockon.aggregator.node._STATUS_EVERY_S", 0.2)
    monkeypatch.setattr("knockon.server.web.listener._SHUTDOWN_WAIT_S", 0.5)
