import asyncio
import socket

from knockon.core import mqtt
from tests.daemons import eventually


async def test_a_broker_that_never_answers_is_hung_up_on_and_tried_again(monkeypatch):
    monkeypatch.setattr(mqtt, "_TIMEOUT_S", 0.1)
    closed = []

    async def say_nothing(reader, writer):
        closed.append(await reader.read())
        writer.close()

    async with await asyncio.start_server(say_nothing, "127.0.0.1", 0) as server:
        url = f"mqtt://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        connection = mqtt.Connection(url, mqtt.MqttSettings(), "db1")
        keeping = asyncio.create_task(connection.keep(converse=None))
        await eventually(lambda: len(closed) >= 2, seconds=25)  # The keepalive would close it after 30.
        keeping.cancel()
    assert "timed out" in connection.trouble.message


async def test_a_socket_that_closes_just_before_a_write_is_not_watched(caplog):
    client = mqtt.Connection("mqtt://127.0.0.1:1", mqtt.MqttSettings(), "db1").client()
    with socket.socket() as closing:
        client._on_socket_register_write(client._client, None, closing)
    await asyncio.sleep(0)
    assert caplog.records == []
