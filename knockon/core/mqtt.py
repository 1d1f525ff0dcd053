"""Connects to an MQTT broker, and reconnects when the connection fails."""

import asyncio
import secrets
import socket
import ssl
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import NoReturn
from urllib.parse import urlsplit

from paho.mqtt import client as paho
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from knockon.core.daemon import Trouble, back_off, in_background, race, wait_at_most
from knockon.core.errors import InputError, KnockonError
from knockon.core.settings import Settings, read_secret

_PORTS = {"mqtt": 1883, "mqtts": 8883}
_KEEPALIVE_S = 30
_CHECK_KEEPALIVE_S = 5
_TIMEOUT_S = 10
_FIRST_RETRY_S = 0.2
_LONGEST_RETRY_S = 5


class MqttSettings(Settings, frozen=True, kw_only=True):
    username: str | None = None
    password_file: Path | None = None
    ca_file: Path | None = None  # by default the system's authorities


class MqttError(KnockonError):
    """The broker cannot be reached, refuses the client, or has gone."""


class MqttClient:
    """One connection, at QoS 0: a connected paho client, driven by the running event loop.

    aiomqtt does this too, but after a timeout it leaves its socket open, with no public way to close it.
    """

    def __init__(self, client: paho.Client, connected: socket.socket) -> None:
        self._client = client
        self._socket = connected
        self._descriptor = connected.fileno()
        self._loop = asyncio.get_running_loop()
        self._messages: asyncio.Queue[tuple[str, bytes]] = asyncio.Queue()
        self._answered = asyncio.Event()
        self._written = asyncio.Event()
        self._closed = asyncio.Event()
        self._failure = "the connection was lost"
        client.on_connect = self._on_connect
        client.on_subscribe = lambda *_: self._answered.set()
        client.on_message = lambda _, __, each: self._messages.put_nowait((each.topic, bytes(each.payload)))
        client.on_socket_close = lambda *_: self._stop_watching()
        self._loop.add_reader(self._descriptor, self._read)

    async def subscribe(self, *topics: str) -> None:
        self._answered.clear()
        self._client.subscribe([(topic, 0) for topic in topics])
        await self._answer()

    async def publish(self, topic: str, payload: bytes) -> None:
        """Returns once the socket has taken all of it."""
        self._client.publish(topic, payload)
        self._watch_for_room()
        await self._written.wait()

    async def receive(self) -> tuple[str, bytes]:
        """The topic and payload of the next message."""
        return await self._messages.get()

    async def run(self, converse: "Conversation") -> None:
        """Run `converse` once the broker accepts the client. Raises `MqttError` if the connection fails."""

        async def begin() -> None:
            await self._answer()
            await converse(self)

        try:
            await race(begin(), self._keep_alive())
        finally:
            self._client.disconnect()
            self._stop_watching()
            self._socket.close()  # paho leaves it open if even the goodbye cannot be written.

    async def _answer(self) -> None:
        self._watch_for_room()
        if not await wait_at_most(_TIMEOUT_S, self._answered):
            raise MqttError("timed out")

    async def _keep_alive(self) -> NoReturn:
        while not await wait_at_most(_CHECK_KEEPALIVE_S, self._closed):
            self._client.loop_misc()
            self._watch_for_room()
        raise MqttError(self._failure)

    def _on_connect(self, client: object, data: object, flags: object, reason: ReasonCode, _: object) -> None:
        if reason.is_failure:
            self._failure = f"refused: {reason}"
        else:
            self._answered.set()

    def _read(self) -> None:
        self._client.loop_read()
        # paho reads one packet a call, and the loop cannot see what TLS has decrypted already.
        while isinstance(self._socket, ssl.SSLSocket) and self._socket.pending() and self._client.socket():
            self._client.loop_read()

    def _write(self) -> None:
        self._client.loop_write()
        self._watch_for_room()

    def _watch_for_room(self) -> None:
        """paho writes what it can at once. The rest waits until the socket has room."""
        if self._closed.is_set():
            self._written.clear()  # `run` is about to cancel whoever waits.
        elif self._client.want_write():
            self._written.clear()
            self._loop.add_writer(self._descriptor, self._write)
        elif not self._written.is_set():
            self._written.set()
            self._loop.remove_writer(self._descriptor)

    def _stop_watching(self) -> None:
        if not self._closed.is_set():  # After that, the descriptor may be another socket's.
            self._closed.set()
            self._loop.remove_reader(self._descriptor)
            self._loop.remove_writer(self._descriptor)


Conversation = Callable[[MqttClient], Awaitable[object]]


class MqttConnection:
    """A broker's address and credentials, from which one connection after another is made."""

    def __init__(self, url: str, settings: MqttSettings, default_username: str) -> None:
        scheme, self._host, self._port = parse_broker_url(url)
        self._password = read_secret(settings.password_file) if settings.password_file else None
        self._username = settings.username or (default_username if self._password else None)
        if settings.ca_file and scheme != "mqtts":
            raise InputError(f"`mqtt.ca_file` is set, but {url} is not encrypted: use mqtts://")
        try:
            self._tls = ssl.create_default_context(cafile=settings.ca_file) if scheme == "mqtts" else None
        except OSError as error:
            raise InputError(f"{settings.ca_file}: {error}") from error
        self.trouble = Trouble(f"broker {url}")

    async def keep(self, converse: Conversation) -> NoReturn:
        """Run `converse` on a new connection whenever the last one fails."""

        async def begin(client: MqttClient) -> None:
            self.trouble.clear()
            await converse(client)

        failures = 0
        while True:
            started = time.monotonic()
            try:
                await self.once(begin)
            except MqttError as error:
                self.trouble.report(error)
            failures = 0 if time.monotonic() - started > _KEEPALIVE_S else failures + 1
            await asyncio.sleep(back_off(failures, _FIRST_RETRY_S, _LONGEST_RETRY_S))

    async def once(self, converse: Conversation) -> None:
        """Connect, run `converse` and disconnect. Raises `MqttError` if the connection fails."""
        try:
            client, connected = await in_background(self._connect)
        except OSError as error:
            raise MqttError(str(error)) from error
        await MqttClient(client, connected).run(converse)

    def _connect(self) -> tuple[paho.Client, socket.socket]:
        # Unguessable, since a broker disconnects a client when another gives its identifier.
        identifier = f"knockon{secrets.token_hex(8)}"
        client = paho.Client(CallbackAPIVersion.VERSION2, identifier, reconnect_on_failure=False)
        client.username_pw_set(self._username, self._password)
        if self._tls:
            client.tls_set_context(self._tls)
        client.connect(self._host, self._port, _KEEPALIVE_S)
        if not isinstance(connected := client.socket(), socket.socket):
            raise ConnectionResetError("the connection was lost")
        connected.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return client, connected


def parse_broker_url(url: str) -> tuple[str, str, int]:
    """The scheme, host and port.

    >>> parse_broker_url("mqtts://broker.example")
    ('mqtts', 'broker.example', 8883)
    """
    if "@" in url:
        raise InputError("a broker's address takes no password: set `mqtt.username` and `mqtt.password_file`")
    with suppress(ValueError):
        parts = urlsplit(url.strip())
        if parts.scheme in _PORTS and parts.hostname and parts.hostname.encode("idna"):
            return parts.scheme, parts.hostname, parts.port or _PORTS[parts.scheme]
    raise InputError(f"{url!r} is not a broker's address: write mqtt://HOST:PORT or mqtts://HOST:PORT")
