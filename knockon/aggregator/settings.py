"""An admin node's settings. configs/admin.toml explains each."""

import socket
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

from msgspec import Meta, field

from knockon.core.errors import InputError
from knockon.core.folders import default_state
from knockon.core.mqtt import MqttSettings, parse_broker_url
from knockon.core.names import MAX_NAME_LENGTH
from knockon.core.requests import check_interval
from knockon.core.settings import Settings
from knockon.core.times import Duration
from knockon.store.retention import Retention


class AdminSettings(Settings, frozen=True, kw_only=True):
    store: str = ""
    name: Annotated[str, Meta(min_length=1, max_length=MAX_NAME_LENGTH)] = field(
        default_factory=socket.gethostname
    )
    state: Path = field(default_factory=lambda: default_state("admin"))
    broker: str | None = None  # by default an embedded one, on `mqtt_port`
    mqtt_port: Annotated[int, Meta(ge=0, le=65535)] = 1883
    server: str | tuple[str, ...] | None = None  # several for an active one and its standbys
    token_file: Path | None = None
    server_ca_file: Path | None = None
    listen: str | None = None
    upload_every: Duration = Duration(5)
    maintain_every: Duration = Duration(300)
    journal_mib: Annotated[int, Meta(ge=1)] = 4096
    mqtt: MqttSettings = MqttSettings()
    retention: Retention = field(default_factory=Retention)

    def __post_init__(self) -> None:
        check_interval(min(self.upload_every, self.maintain_every))
        if self.broker is not None:
            parse_broker_url(self.broker)
        if self.listen is not None:
            parse_listen(self.listen)
        for server in self.servers:
            if "@" in server:
                raise InputError(
                    "a super node's address takes no password: set KNOCKON_TOKEN, or `token_file`"
                )
            if not _is_web_address(server):
                raise InputError(f"{server!r} is not a super node's address: write https://HOST:PORT")

    @property
    def servers(self) -> tuple[str, ...]:
        return (self.server,) if isinstance(self.server, str) else self.server or ()


def parse_listen(address: str) -> tuple[str, int]:
    """
    >>> parse_listen("[::1]:8471")
    ('::1', 8471)
    """
    host, _, port = address.strip().rpartition(":")
    if not host or not port.isdecimal() or int(port) > 65535:
        raise InputError(f"cannot listen on {address!r}: write HOST:PORT, such as 127.0.0.1:8471")
    return host.strip("[]"), int(port)


def _is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https", "ws", "wss") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
