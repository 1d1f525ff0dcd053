"""The embedded MQTT broker. It asks for no credentials, and so it listens on loopback only."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from amqtt.adapters import StreamReaderAdapter, StreamWriterAdapter
from amqtt.broker import Broker

from knockon.core.errors import KnockonError
from knockon.core.wire import MAX_MESSAGE_BYTES

_LOOPBACK = "127.0.0.1"
_CONFIG = {
    "listeners": {"default": {"type": "external"}},
    "plugins": {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}},
}
_LONGEST_TOPIC_BYTES = 2**16


class _LimitedReader(StreamReaderAdapter):  # type: ignore[misc]
    """amqtt would take a packet of up to 256 MB into memory, several times over."""

    def __init__(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, on_oversized: Callable[[], None]
    ) -> None:
        super().__init__(reader)
        self._transport = writer.transport
        self._on_oversized = on_oversized

    async def read(self, n: int = -1) -> bytes:
        if n <= MAX_MESSAGE_BYTES + _LONGEST_TOPIC_BYTES:
            return bytes(await super().read(n))
        self._on_oversized()
        self._transport.abort()
        raise asyncio.IncompleteReadError(b"", n)


@asynccontextmanager
async def embedded_broker(port: int, on_oversized: Callable[[], None] = lambda: None) -> AsyncIterator[str]:
    """Run the broker, and yield its address. Port 0 takes any free one."""
    for chatty in ("amqtt", "transitions"):  # Each client that goes away is a warning with a traceback.
        logging.getLogger(chatty).setLevel(logging.CRITICAL)
    broker = Broker(_CONFIG)
    clients: set[asyncio.StreamWriter] = set()

    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        clients.add(writer)
        try:
            await broker.external_connected(
                _LimitedReader(reader, writer, on_oversized), StreamWriterAdapter(writer), "default"
            )
        except (Exception, asyncio.CancelledError) as error:
            # Whatever a client sent, it loses only its connection.
            logging.getLogger(__name__).debug(f"dropped an MQTT client: {error!r}")
        finally:
            clients.discard(writer)
            writer.close()

    await broker.start()
    try:
        try:
            server = await asyncio.start_server(serve, _LOOPBACK, port, backlog=1024)
        except OSError as error:
            raise KnockonError(
                f"the broker cannot listen: {error.strerror}; choose another --mqtt-port"
            ) from error
        try:
            yield f"mqtt://{_LOOPBACK}:{server.sockets[0].getsockname()[1]}"
        finally:
            server.close()
            for writer in clients:
                writer.transport.abort()
    finally:
        await broker.shutdown()
