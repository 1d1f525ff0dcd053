"""Several servers on one real PostgreSQL. benchmarks/failover.py measures how long a take-over lasts."""

import asyncio
import gzip
import json
import os
import shutil
import signal
import ssl
from contextlib import AsyncExitStack, asynccontextmanager

import aiohttp
import pytest
import trustme
from msgspec.structs import replace

from knockon.aggregator.daemon import run_admin
from knockon.core.errors import InputError
from knockon.server.run import serve
from testbed.daemons import Daemons, stored_records
from testbed.postgres import shared_postgres
from testbed.server import TOKEN, Api, event, eventually, settings_in, webhook
from testbed.support import call_knockon, free_port


async def role_of(api):
    try:
        async with api.session.get(f"{api.url}/healthz") as answer:
            return (await answer.json())["status"]
    except aiohttp.ClientError:
        return None


async def becomes(api, role):
    async def has_it():
        return await role_of(api) == role

    await eventually(has_it, 90)


@asynccontextmanager
async def one_of_several(folder, name, database, role, trusting=True, **settings):
    """`knockon serve` in this process, once it has the role."""
    address, stop = f"127.0.0.1:{free_port()}", asyncio.Event()
    own = {"name": name, "state": str(folder / name), "listen": address, "database": database}
    running = asyncio.create_task(serve(lambda: settings_in(folder, **own | settings), TOKEN, stop))
    connector = aiohttp.TCPConnector(ssl=trusting, force_close=True)
    try:
        async with aiohttp.ClientSession(connector=connector) as session:
            await becomes(
                api := Api(session, f"{'https' if 'tls' in settings else 'http'}://{address}"), role
            )
            yield api
    finally:
        stop.set()
        await running


@pytest.fixture
def database(monkeypatch):
    monkeypatch.setattr("knockon.server.run.tune_runtime", asyncio.Event().wait)  # It is for a whole process.
    return shared_postgres().new_database()


async def test_a_standby_passes_requests_on_and_takes_over_after_a_clean_stop(tmp_path, database):
    async with AsyncExitStack() as first:
        active = await first.enter_async_context(one_of_several(tmp_path, "a", database, "ok"))
        async with one_of_several(tmp_path, "b", database, "standby") as standby:
            packed = gzip.compress(json.dumps([event("a/b c%", "down", lasting=True)]).encode())
            await standby.call("POST", "events", packed, headers={"Content-Encoding": "gzip"})
            (incident,) = await active.wait_for_items("incidents")
            assert (await standby.get("hosts/a%2Fb%20c%25"))["name"] == "a/b c%"
            await standby.post(f"incidents/{incident['id']}/acknowledge")

            await standby.post("users", login := {"name": "ana", "password": "correct horse battery"})
            async with standby.session.post(f"{standby.url}/api/v1/session", json=login) as answer:
                cookie = {"Cookie": f"knockon_session={answer.cookies['knockon_session'].value}"}
            await standby.refused(401, "GET", "session", headers={"Authorization": ""})

            await first.aclose()
            await becomes(standby, "ok")
            assert (await standby.call("GET", "session", headers=cookie | {"Authorization": ""}))[
                "name"
            ] == "ana"
            assert (await standby.get(f"incidents/{incident['id']}"))["acknowledged_by"]
            assert len(await standby.items("sites")) == 1 and not await standby.items("absences")
            link = await asyncio.to_thread(call_knockon, "user", "link", "ana", "--database", database)
            await standby.get(link.stdout.strip())


async def test_an_admin_node_links_through_a_standby(tmp_path, database, monkeypatch):
    monkeypatch.setenv("KNOCKON_TOKEN", TOKEN)
    async with (
        one_of_several(tmp_path, "a", database, "ok") as active,
        one_of_several(tmp_path, "b", database, "standby") as standby,
    ):
        site = settings_in(tmp_path / "site", name="far").embedded_admin()
        running = asyncio.create_task(run_admin(replace(site, server=standby.url), stop := asyncio.Event()))
        await active.wait_for_items("sites", 2)
        stop.set()
        await running


async def test_a_standby_trusts_the_active_servers_own_certificate(tmp_path, database):
    (authority := trustme.CA()).configure_trust(trusting := ssl.create_default_context())
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(
        pem := tmp_path / "both.pem"
    )
    secure = {"trusting": trusting, "tls": {"certificate": str(pem), "key": str(pem)}}
    async with (
        one_of_several(tmp_path, "a", database, "ok", **secure),
        one_of_several(tmp_path, "b", database, "standby", **secure) as standby,
    ):
        assert await standby.items("incidents") == []


async def test_while_postgres_is_away_intake_is_refused_and_then_the_server_recovers(tmp_path, database):
    postgres = shared_postgres()
    async with AsyncExitStack() as stack:
        watchdog, beats = await stack.enter_async_context(webhook())
        notify = {
            "receivers": [{"type": "heartbeat", "name": "watchdog", "url": watchdog["url"], "every": 0.1}]
        }
        api = await stack.enter_async_context(one_of_several(tmp_path, "a", database, "ok", notify=notify))
        await api.post("events", [event("db1", "down", lasting=True)])
        await eventually(lambda: beats)
        await asyncio.to_thread(postgres.stop, crash=True)
        try:
            await api.refused(503, "POST", "events", [event("db2", "down")])
            await asyncio.sleep(1)
            await becomes(api, "failing")
            beats.clear()
            await asyncio.sleep(0.5)
            await api.refused(503, "POST", "events", [event("db2", "down")])
            assert not beats
        finally:
            await asyncio.to_thread(postgres.start)
        await becomes(api, "ok")
        assert [each["hosts"] for each in await api.wait_for_items("incidents")] == [["db1"]]
        await eventually(lambda: beats)


async def test_a_pause_and_a_kill_lose_nothing_and_repeat_no_page_even_if_the_disk_is_gone(
    tmp_path, database
):
    async with AsyncExitStack() as stack:
        receiver, received = await stack.enter_async_context(webhook())
        config = 'upload_every = "1h"\n[notify]\ngroup_wait = 0\n[[notify.receivers]]\n'
        config += "".join(f'{key} = "{value}"\n' for key, value in receiver.items())
        daemons = stack.enter_context(Daemons(tmp_path))
        session = await stack.enter_async_context(
            aiohttp.ClientSession(connector=aiohttp.TCPConnector(force_close=True))
        )
        mqtt_port = free_port()

        async def start(name, role):
            address = f"127.0.0.1:{free_port()}"
            options = [
                "--store",
                tmp_path / "store",
                "--database",
                database,
                "--listen",
                address,
                "--mqtt-port",
                mqtt_port,
            ]
            daemon = daemons.knockon(
                "serve", name, *options, config=config, env=os.environ | {"KNOCKON_TOKEN": TOKEN}
            )
            await becomes(api := Api(session, f"http://{address}"), role)
            return api, daemon

        (a, first), (b, second) = await start("a", "ok"), await start("b", "standby")
        await b.post("events", [event("db1", "down", lasting=True, labels={"cluster": "1"})])
        await eventually(lambda: received)
        await a.post("events", [event("mail1", "full", lasting=True, labels={"cluster": "2"})])

        first.process.send_signal(signal.SIGSTOP)
        await b.refused(503, "GET", "incidents")  # It waited for the paused server until that was replaced.
        await becomes(b, "ok")
        first.process.send_signal(signal.SIGCONT)
        await becomes(a, "standby")

        await a.post("events", [event("vpn1", "flaps", lasting=True, labels={"cluster": "3"})])
        second.kill()
        shutil.rmtree(tmp_path / "b")
        await becomes(a, "ok")
        incidents = await a.wait_for_items("incidents", 3)
        await eventually(
            lambda: {each["data"]["id"] for each in received} == {each["id"] for each in incidents}, 30
        )
        assert await asyncio.to_thread(first.stop) == 0
    assert stored_records(tmp_path / "store") == {
        ("db1", "down"): 1,
        ("mail1", "full"): 1,
        ("vpn1", "flaps"): 1,
    }


def test_a_wrong_database_url_is_explained_without_its_password(tmp_path):
    for url in ("mysql://ana:hunter2@db/x", "postgresql://ana:hunter2%zz@db/x"):
        with pytest.raises(InputError, match="postgresql://USER@HOST") as refusal:
            settings_in(tmp_path, database=url)
        assert "hunter2" not in str(refusal.value)
