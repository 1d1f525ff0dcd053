import pytest


@pytest.fixture(autouse=True)
def frequent_status(monkeypatch):
    """Jobs, recalls and backups wait for an admin node's next status."""
    monkeypatch.setattr("knockon.aggregator.node._STATUS_EVERY_S", 0.2)
