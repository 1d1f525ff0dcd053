import asyncio
import re
import signal
import sqlite3
import ssl
import subprocess
import tomllib
from contextlib import closing

import pytest

from knockon.core.errors import InputError, KnockonError
from knockon.core.settings import convert_settings, load_settings
from knockon.server.settings import ServerSettings
from knockon.store import Store
from testbed.server import (
    DB_THEN_WEB,
    event,
    eventually,
    serving,
    serving_apart,
    webhook,
)
from testbed.support import ROOT, program

EXAMPLE = ROOT / "configs" / "server.toml"


async def test_sighup_reloads_the_receivers_kill_9_loses_and_repeats_nothing_and_sigterm_flushes(tmp_path):
    async def reload(text, logged):
        (tmp_path / "state.toml").write_text(text)
        daemon.process.send_signal(signal.SIGHUP)
        await eventually(lambda: logged in daemon.log.read_text(), 30)

    async with webhook() as (receiver, received):
        config = (slow := 'upload_every = "1h"\n') + "[notify]\ngroup_wait = 0\n[[notify.receivers]]\n"
        mistyped = config + 'type = "webhok"'
        config += "".join(f'{key} = "{value}"\n' for key, value in receiver.items())
        async with serving_apart(tmp_path, slow) as (api, daemon):
            await reload(config, "were reloaded")
            await reload(mistyped, "did you mean 'webhook'")  # The old receivers go on working.
            await api.post("rules", DB_THEN_WEB)
            await api.post("events", [event("db1", "io_wait", lasting=True, labels={"cluster": "1"})])
            await api.wait_until("receivers", lambda page: page["items"][0]["delivered"] == 2)
            await api.post("events", [event("mail1", "slow", severity="warning", labels={"cluster": "2"})])
            daemon.kill()
        async with serving_apart(tmp_path, config) as (api, daemon):
            await api.post("events", [event("web1", "http_5xx", labels={"cluster": "1"})])
            await api.wait_for_items("warnings", state="resolved")
            assert sorted(each["hosts"] for each in await api.items("incidents")) == [
                ["db1", "web1"],
                ["mail1"],
            ]
            await api.wait_until("receivers", lambda page: not page["items"][0]["waiting"])
            assert await asyncio.to_thread(daemon.stop) == 0
    told = [(each["type"], each["data"]["id"]) for each in received]
    assert len(told) == len(set(told))
    assert Store(tmp_path / "store").events()["host"].to_pylist() == ["db1", "mail1", "web1"]


async def test_alerts_go_on_while_the_store_is_away(tmp_path):
    async with serving(tmp_path) as api:
        await api.get("events")
        await api.post("events", [event("db1", "first")])
        await api.wait_for_items("events")
        (tmp_path / "store").rename(tmp_path / "away")
        await api.post("events", [event("mail1", "second")])
        await api.wait_for_items("incidents", 2)
        await api.wait_until("/healthz", lambda health: health["status"] == "degraded")
        assert "store" in (await api.get("overview"))["problems"][0]
        (tmp_path / "away").rename(tmp_path / "store")
        await api.wait_for_items("events", 2)


async def test_a_full_disk_refuses_changes_and_stops_no_alert(tmp_path):
    def leave_room(database, pages):
        database.connection.exec_driver_sql(f"PRAGMA max_page_count = {pages}").close()

    async with serving(tmp_path, database=None) as api:
        await api.node.state.transact(leave_room, 1)
        big = {"attributes": [f"attribute_{number}" for number in range(1000)]}
        await api.refused(503, "POST", "requests", big)
        assert await api.items("requests") == []
        await api.post("events", [event("db1", f"down{number}") for number in range(500)])
        await api.wait_until(
            "incidents", lambda page: sum(each["event_count"] for each in page["items"]) == 500
        )
        await api.node.state.transact(leave_room, 10**6)
        await api.post("requests", big)


async def test_it_speaks_tls(tmp_path):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    make = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    make += " -addext subjectAltName=IP:127.0.0.1"
    command = [program("openssl"), *make.split(), "-out", certificate, "-keyout", key]
    await asyncio.to_thread(subprocess.run, command, check=True, capture_output=True)
    async with serving(tmp_path, tls={"certificate": str(certificate), "key": str(key)}) as api:
        assert api.url.startswith("https://")
        await api.call("GET", "hosts", ssl=ssl.create_default_context(cafile=certificate))
    with pytest.raises(InputError, match="cannot use"):
        async with serving(tmp_path, tls={"certificate": str(key), "key": str(key)}):
            pass


async def test_a_taken_port_a_taken_folder_and_a_newer_state_are_each_named(tmp_path):
    async with serving(tmp_path, database=None) as api:
        with pytest.raises(KnockonError, match="in use by another knockon"):
            await serving(tmp_path).__aenter__()
        with pytest.raises(KnockonError, match="cannot listen on"):
            await serving(tmp_path / "other", listen=api.url.removeprefix("http://")).__aenter__()
    with closing(sqlite3.connect(tmp_path / "state" / "server.db")) as database:
        database.execute("PRAGMA user_version = 3")
    with pytest.raises(InputError, match="its version is 3"):
        await serving(tmp_path, database=None).__aenter__()


def test_the_example_shows_the_defaults_and_its_comments_are_valid_settings():
    settings = load_settings(EXAMPLE, ServerSettings)
    assert settings == ServerSettings(store=settings.store)
    uncommented = re.sub(r"^# (?=\[|\w+ = )", "", EXAMPLE.read_text(), flags=re.MULTILINE)
    assert convert_settings(tomllib.loads(uncommented), ServerSettings, "the example").models


def test_a_mistyped_setting_is_named_with_the_right_one(tmp_path):
    (tmp_path / "server.toml").write_text('[mining]\nevry = "1h"')
    with pytest.raises(InputError, match=r"`mining\.evry`; did you mean 'every'"):
        load_settings(tmp_path / "server.toml", ServerSettings)
