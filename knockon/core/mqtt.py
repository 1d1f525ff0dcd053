"""A connection to an MQTT broker that comes back by itself."""

import asyncio
import logging
import secrets
import socket
import ssl
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn
from urllib.parse import urlsplit

import aiomqtt

from knockon.core.daemon import Trouble, back_off
from knockon.core.errors import InputError
from knockon.core.settings import Settings, read_secret

_PORTS = {"mqtt": 1883, "mqtts": 8883}
_KEEPALIVE_S = 30
_TIMEOUT_S = 10
_FIRST_RETRY_S = 0.2
_LONGEST_RETRY_S = 5

# The library logs each lost connection as an error; `Trouble` says it once.
_library_log = logging.Logger("mqtt", logging.CRITICAL)


class MqttSettings(Settings, frozen=True, kw_only=True):
    username: str | None = None
    password_file: Path | None = None
    ca_file: Path | None = None  # by default the system's authorities


class _Client(aiomqtt.Client):
    """Mends two faults of aiomqtt 2.5 that show when a broker dies or stalls.

    It offers no public way to its socket, so this uses private names, which the tests hold it to.
    """

    def hang_up(self) -> None:
        """After a timeout, aiomqtt leaves the socket open, and keeps it alive if the broker wakes up."""
        if isinstance(connected := self._client.socket(), socket.socket):
            with suppress(OSError):
                socket.socket.shutdown(connected, socket.SHUT_RDWR)  # beneath TLS; paho then closes it

    def _on_socket_register_write(self, client: Any, userdata: Any, sock: Any) -> None:
        """aiomqtt starts watching a socket's number a moment later, when it may be closed, or another's."""

        def watch() -> None:
            if sock.fileno() >= 0:
                self._loop.add_writer(sock.fileno(), client.loop_write)

        self._loop.call_soon_threadsafe(watch)


class Connection:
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

    async def keep(self, converse: Callable[[aiomqtt.Client], Awaitable[object]]) -> NoReturn:
        """Run `converse` on one connection after another."""
        failures = 0
        while True:
            started, client = time.monotonic(), self.client()
            try:
                async with client:
                    self.trouble.clear()
                    await converse(client)
            except aiomqtt.MqttError as error:
                self.trouble.report(error)
            finally:
                client.hang_up()
            failures = 0 if time.monotonic() - started > _KEEPALIVE_S else failures + 1
            await asyncio.sleep(back_off(failures, _FIRST_RETRY_S, _LONGEST_RETRY_S))

    def client(self) -> _Client:
        return _Client(
            self._host,
            self._port,
            # Unguessable, since a broker disconnects a client when another gives its identifier.
            identifier=f"knockon{secrets.token_hex(8)}",
            username=self._username,
            password=self._password,
            tls_context=self._tls,
            timeout=_TIMEOUT_S,
            keepalive=_KEEPALIVE_S,
            socket_options=[(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)],
            logger=_library_log,
        )


def parse_broker_url(url: str) -> tuple[str, str, int]:
    """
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
