"""The files under configs/, run by the programs that they are for."""

import getpass
import re
import ssl
import subprocess
import sys

import aiomqtt
import pytest

from knockon.aggregator.settings import AdminSettings
from knockon.core import wire
from knockon.core.mqtt import MqttSettings
from knockon.core.requests import MonitoringRequest, Orders
from knockon.core.settings import load_settings
from testbed.daemons import Daemons, eventually, is_listening
from testbed.support import ROOT, free_port, program, wait_for
from tests.aggregator.support import open_site

CONFIGS = ROOT / "configs"


def test_the_sample_file_shows_the_defaults():
    assert load_settings(CONFIGS / "admin.toml", AdminSettings) == AdminSettings(
        store="/var/lib/knockon/store"
    )


def test_the_sample_files_examples_load_and_cover_every_setting(tmp_path):
    (path := tmp_path / "admin.toml").write_text(re.sub(r"(?m)^# ", "", (CONFIGS / "admin.toml").read_text()))
    assert load_settings(path, AdminSettings).mqtt.username == "knockon-admin"
    for key in AdminSettings.__struct_encode_fields__:
        assert re.search(rf"(?m)^\[*{key}\b", path.read_text())


@pytest.mark.parametrize("daemon", ["agent", "admin", "server"])
def test_systemd_accepts_the_unit(tmp_path, daemon):
    text = (CONFIGS / "systemd" / f"knockon-{daemon}.service").read_text()
    (unit := tmp_path / "knockon.service").write_text(
        text.replace("/opt/knockon/bin/knockon", sys.executable)
    )
    result = subprocess.run([program("systemd-analyze"), "verify", unit], capture_output=True, text=True)
    assert (result.returncode, "knockon" in result.stderr) == (0, False), result.stderr


@pytest.fixture
def port(tmp_path):
    """Of Mosquitto on the shipped configuration, with a certificate and three users."""
    port, certificate = (
        free_port(),
        "-x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=broker",
    )
    files = ["-keyout", "broker.key", "-out", "broker.crt", "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([program("openssl"), "req", *certificate.split(), *files], cwd=tmp_path, check=True)
    (tmp_path / "knockon.passwords").touch(0o600)
    for user in ("knockon-admin", "db1", "web1"):
        (tmp_path / f"{user}.password").write_text(f"{user}'s secret\n")
        add_user = [program("mosquitto_passwd"), "-b", "knockon.passwords", user, f"{user}'s secret"]
        subprocess.run(add_user, cwd=tmp_path, check=True)
    config = (CONFIGS / "mosquitto" / "knockon.conf").read_text().replace("8883", f"{port} 127.0.0.1")
    config = config.replace("/etc/mosquitto/knockon.acl", str(CONFIGS / "mosquitto" / "knockon.acl"))
    config = re.sub("/etc/mosquitto(/certs)?", str(tmp_path), config)
    (tmp_path / "mosquitto.conf").write_text(f"user {getpass.getuser()}\n{config}")
    with Daemons(tmp_path) as daemons:
        daemons.run("mosquitto", [program("mosquitto"), "-c", tmp_path / "mosquitto.conf"])
        wait_for(lambda: is_listening(port))
        yield port


async def test_under_mosquitto_a_host_needs_its_password_and_can_speak_only_as_itself(tmp_path, port):
    def login(user, **more):
        files = {"password_file": tmp_path / f"{user}.password", "ca_file": tmp_path / "broker.crt"}
        return {"broker": f"mqtts://127.0.0.1:{port}", "mqtt": MqttSettings(**files, **more)}

    def client(**credentials):
        tls = ssl.create_default_context(cafile=tmp_path / "broker.crt")
        return aiomqtt.Client("127.0.0.1", port, tls_context=tls, **credentials)

    for credentials in ({}, {"username": "db1", "password": "a guess"}):
        with pytest.raises(aiomqtt.MqttError, match="Not authorized"):
            await client(**credentials).__aenter__()

    async with (
        open_site(tmp_path, **login("knockon-admin", username="knockon-admin")) as site,
        site.agent("db1", **login("db1")) as agent,
    ):
        site.node.order(Orders(requests=(MonitoringRequest(id="real", attributes=("cpu",)),)))
        agent.report([wire.Occurrence(1, "from db1")])
        await eventually(lambda: site.events and site.heartbeat("requests") == ("real",))
        async with client(username="web1", password="web1's secret") as other:
            await other.subscribe("knockon/#")
            await other.publish(wire.DOWN + "db1", wire.encode(wire.Assignment(recall="from web1")))
            for number, host in enumerate(["db1", "web1"]):
                batch = wire.Batch("events", 1, 1, wire.encode([wire.Occurrence(1, "from web1")]))
                await other.publish(wire.UP + host, wire.encode(wire.Parcel(number, 0, [batch])))
            assert (await anext(other.messages)).topic.value == wire.DOWN + "web1"
        await eventually(lambda: len(site.events) > 1)
    assert [(event.host, event.event) for event in site.events] == [
        ("db1", "from db1"),
        ("web1", "from web1"),
    ]
    assert agent._spool.assignment.recall == ""
