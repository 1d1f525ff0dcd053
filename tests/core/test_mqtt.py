import asyncio
import ssl

import pytest
import trustme

from knockon.core import mqtt
from testbed.daemons import Daemons, eventually


async def test_a_broker_that_never_answers_is_hung_up_on_and_tried_again(monkeypatch):
    monkeypatch.setattr(mqtt, "_TIMEOUT_S", 0.1)
    closed = []

    async def say_nothing(reader, writer):
        closed.append(await reader.read())
        writer.close()

    async with await asyncio.start_server(say_nothing, "127.0.0.1", 0) as server:
        url = f"mqtt://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        connection = mqtt.MqttConnection(url, mqtt.MqttSettings(), "db1")
        keeping = asyncio.create_task(connection.keep(converse=None))
        await eventually(lambda: len(closed) >= 2, seconds=25)  # The keepalive would close it after 30.
        keeping.cancel()
    assert "timed out" in connection.trouble.message


async def test_a_message_larger_than_the_sockets_buffers_arrives_and_a_dead_broker_is_noticed(tmp_path):
    async def converse(client):
        await client.subscribe("echo")
        await client.publish("echo", large := bytes(range(256)) * 2**15)
        assert await client.receive() == ("echo", large)
        broker.process.kill()
        while True:
            await client.publish("echo", b"")
            await asyncio.sleep(0.01)

    with Daemons(tmp_path) as daemons:
        broker, url = daemons.mosquitto()
        with pytest.raises(mqtt.MqttError, match="lost"):
            await mqtt.MqttConnection(url, mqtt.MqttSettings(), "db1").once(converse)


async def test_packets_that_share_a_tls_record_all_arrive(tmp_path):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.crt")

    async def broker(reader, writer):
        writer.write(b"\x20\x02\x00\x00" + b"\x30\x04\x00\x01tx" * 3)  # CONNACK and three of PUBLISH
        await reader.read()
        writer.close()

    async def converse(client):
        received.extend([await client.receive() for _ in range(3)])

    received, settings = [], mqtt.MqttSettings(ca_file=tmp_path / "ca.crt")
    async with await asyncio.start_server(broker, "127.0.0.1", 0, ssl=tls) as server:
        url = f"mqtts://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        await mqtt.MqttConnection(url, settings, "db1").once(converse)
    assert received == [("t", b"x")] * 3
