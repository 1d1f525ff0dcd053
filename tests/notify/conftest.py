import pytest

from knockon.notify import delivery, notifier
from knockon.notify.receivers.slack import Slack
from tests.notify.servers import Services


@pytest.fixture
async def services():
    async with Services().serving() as services:
        yield services


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(notifier, "_TICK_S", 0.02)
    monkeypatch.setattr(delivery, "_LONGEST_RETRY_S", 0.2)
    monkeypatch.setattr(Slack, "spacing_s", 0.1)
