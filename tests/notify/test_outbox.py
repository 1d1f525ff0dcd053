import asyncio
import shutil
import sqlite3
import time
from contextlib import closing

import pytest
from msgspec.structs import replace

from knockon.core.errors import InputError
from knockon.database import DatabaseError, open_sqlite
from knockon.database.lease import Lease
from knockon.notify import OUTBOX_SCHEMA
from knockon.notify.receivers.slack import Slack
from testbed.daemons import eventually
from testbed.postgres import shared_postgres
from testbed.support import ROOT
from tests.notify.desk import Desk, event, grown, incident, resolved
from tests.notify.servers import SLACK_TOKEN, drained, running


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request):
    if request.param == "sqlite":
        yield open_sqlite(None, OUTBOX_SCHEMA)
        return
    with closing(Lease(shared_postgres().new_database())) as lease:
        lease.acquire(b"")
        with closing(lease.open(OUTBOX_SCHEMA)) as database:
            yield database


async def test_threads_silences_and_waiting_messages_outlast_a_restart(database, services):
    alert, now = incident("a x\0"), time.time()
    desk = Desk(services.receiver("pagerduty"), database=database, now=now - 100)
    silence = desk.silence(None, repeat="daily 00:00 to 24:00", matchers=("a=b",))
    desk.at(now - 100, alert).until(now - 50).restart().at(now - 40, resolved(alert)).restart()
    async with running(database, services.receiver("pagerduty")) as notifier:
        notifier.submit([alert], now)
        await notifier.test("pagerduty")
        await drained(notifier, 3)
        assert notifier.silencer.all() == [silence]
        assert [each.step for each in notifier.outbox.deliveries(alert=alert.id)] == ["resolved", "opened"]
    [status] = desk.restart().notifier.status()
    assert (status.waiting, status.delivered, desk.notifier.outbox.delivery_count()) == (0, 3, 3)
    desk.notifier.silencer.end(silence.id, now)
    desk.notifier.trim(now + 91 * 86400)
    assert (desk.restart().told(), desk.notifier.silencer.all()) == ([], [])


@pytest.mark.parametrize("delivered_first", [True, False])
async def test_a_team_that_was_paged_is_not_paged_again_by_a_merge(
    database, services, monkeypatch, delivered_first
):
    monkeypatch.setattr(Slack, "spacing_s", 0)
    ours, theirs = incident(event("a x", team="pay")), incident(event("b y", team="db"))
    whole = replace(theirs, events=theirs.events + ours.events)
    receivers = (
        services.receiver("slack", "slack_api", token=SLACK_TOKEN, channel="#pay"),
        services.receiver("pagerduty"),
    )
    routes = [{"receivers": ["slack_api", "pagerduty"], "matchers": ["team=pay"]}]
    async with running(database, *receivers, routes=routes) as notifier:
        notifier.submit([ours, theirs], time.time())
        await drained(notifier, 2 * delivered_first)
        notifier.submit([resolved(ours, merged_into=theirs.id), whole], time.time())
        notifier.submit([resolved(whole)], time.time())
        await drained(notifier, 6)
    pages = [(body["event_action"], body["dedup_key"]) for body in services.accepted if "dedup_key" in body]
    assert pages == [(action, f"knockon-{ours.id}") for action in ("trigger", "trigger", "resolve")]
    first, *replies = [body.get("thread_ts") for body in services.accepted if "blocks" in body]
    assert first is None and len(replies) == 2 and replies[0] == replies[1] is not None


async def test_a_server_that_is_replaced_while_it_connects_sends_nothing(services, monkeypatch):
    def require_active():
        if connections:
            refusals.append(1)
            raise DatabaseError("another server is active")

    async def connect(*args, **options):
        connections.append(1)
        return await create_connection(*args, **options)

    connections, refusals, loop = [], [], asyncio.get_running_loop()
    create_connection = loop.create_connection
    monkeypatch.setattr(loop, "create_connection", connect)
    database = open_sqlite(None, OUTBOX_SCHEMA)
    database.require_active = require_active
    async with running(database, services.receiver("pagerduty"), services.receiver("heartbeat")) as notifier:
        notifier.submit([incident("a x")], time.time())
        await eventually(lambda: len(refusals) >= 4)
    assert services.requests == []


def test_alerts_that_meet_a_full_disk_are_queued_once_there_is_room(tmp_path):
    desk = Desk(database=open_sqlite(tmp_path / "outbox.db", OUTBOX_SCHEMA))
    desk.database.connection.exec_driver_sql("PRAGMA max_page_count = 1").close()
    desk.at(0, *(incident(f"web{number} down") for number in range(9)))
    assert "full" in desk.notifier.trouble.message
    with pytest.raises(DatabaseError):
        desk.notifier.save()
    desk.database.connection.exec_driver_sql("PRAGMA max_page_count = 100000").close()
    assert len(desk.at(10).restart().until(60).told()) == 9


@pytest.mark.parametrize("version", [1, 2])
async def test_a_stored_outbox_opens_whole(tmp_path, services, version):
    shutil.copy(ROOT / f"tests/formats/outbox-v{version}/outbox.db", tmp_path)
    desk = Desk(database=open_sqlite(tmp_path / "outbox.db", OUTBOX_SCHEMA), now=40)
    desk.at(40, incident("a x")).at(500, resolved(incident("a x")))
    assert desk.told() == [(30, "[Critical] a x"), (500, "[Resolved] a x")]
    assert [each.comment for each in desk.notifier.silencer.all() if each.state(100) == "active"] == [
        "upgrade"
    ]
    async with running(desk.database, services.receiver("pagerduty", name="pager")) as notifier:
        await drained(notifier, 2)
    assert [(body["event_action"], body["dedup_key"]) for body in services.accepted] == [
        (action, f"knockon-{incident('a x').id}") for action in ("trigger", "resolve")
    ]


async def test_what_version_1_had_sent_summarised_or_silenced_goes_on_as_it_would_have(tmp_path, services):
    """The file is from second 40. At 0 came `sent` and `folded`, and at 35 `over`, which then resolved."""
    sent, folded, mild = incident("a x"), incident("b y"), incident("c z", severity="warning")
    shutil.copy(ROOT / "tests/formats/outbox-v1/busy.db", tmp_path / "outbox.db")
    am = {"type": "alertmanager", "name": "am", "url": f"{services.url}/heartbeat/", "rate_cap": 1}
    desk = Desk(am, database=open_sqlite(tmp_path / "outbox.db", OUTBOX_SCHEMA), now=40)
    desk.at(40, sent, folded, mild).at(700, grown(mild, "c w", "critical")).at(
        800, resolved(sent), resolved(folded)
    )
    assert desk.until(810).told()[2:] == [
        (70, "[Updated] a x"),  # It now has a part for each team.
        (730, "[Critical] c z, affecting c"),
        (800, "[Resolved] a x"),
        (800, "[Resolved] b y"),
    ]
    async with running(desk.database, am) as notifier:
        await drained(notifier, 6)
    ends = [alert for body in services.accepted for alert in body if alert["labels"]["knockon_id"] == sent.id]
    assert {alert["labels"]["instance"] for alert in ends} == {"as-sent"}


def test_an_upgraded_outbox_has_the_columns_and_indexes_of_a_new_one_and_a_newer_one_is_refused(tmp_path):
    def layout(path):
        open_sqlite(path, OUTBOX_SCHEMA).close()
        with closing(sqlite3.connect(path)) as raw:
            columns = "SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c"
            indexes = "SELECT tbl_name, name FROM sqlite_master WHERE type = 'index' AND sql NOT NULL"
            return {*raw.execute(columns), *raw.execute(indexes)}

    shutil.copy(ROOT / "tests/formats/outbox-v1/outbox.db", tmp_path)
    assert layout(tmp_path / "outbox.db") == layout(tmp_path / "new" / "outbox.db")
    sqlite3.connect(tmp_path / "outbox.db").execute("PRAGMA user_version = 3").connection.close()
    with pytest.raises(InputError, match="version is 3"):
        open_sqlite(tmp_path / "outbox.db", OUTBOX_SCHEMA)
