"""What `knockon doctor` checks. A check returns what it found, or raises."""

import asyncio
import os
import shutil
import socket
import ssl
import subprocess
import time
import urllib.request
import uuid
from collections.abc import Callable, Iterator, Sequence
from email.utils import parsedate_to_datetime
from http.client import HTTPException
from pathlib import Path
from typing import Any

from knockon.core.errors import KnockonError
from knockon.core.link import MAX_CLOCK_OFFSET_S
from knockon.core.mqtt import MqttConnection, MqttError

_TIMEOUT_S = 5
_LEAST_FREE_BYTES = 100 << 20


class _NotCheckable(Exception):
    pass


def check_all(settings: Any, server: str | None) -> Iterator[tuple[str, str, str]]:
    """A verdict, a name and a finding for each check."""
    checks: dict[str, Callable[[], str]] = {
        "state": lambda: _writable_folder(settings.state),
        "broker": lambda: _broker(settings) if settings.broker else _embedded_broker(settings.mqtt_port),
    }
    if hasattr(settings, "store"):
        checks["store"] = lambda: _store(settings.store)
    if getattr(settings, "database", None):
        checks["database"] = lambda: _database(settings.database)
    servers = (server,) if server else getattr(settings, "servers", ())
    authority = getattr(settings, "server_ca_file", None)
    checks["clock"] = lambda: _clock_against(servers, authority) if servers else _clock_is_synchronised()
    for name, check in checks.items():
        try:
            yield "ok", name, check()
        except _NotCheckable as reason:
            yield "unknown", name, str(reason)
        except (KnockonError, OSError, ValueError, HTTPException) as error:
            yield "FAILED", name, str(error)


def _writable_folder(folder: Path) -> str:
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
        raise KnockonError(f"{nearest} is not a folder that this user may write to")
    if (free := shutil.disk_usage(nearest).free) < _LEAST_FREE_BYTES:
        raise KnockonError(f"the disk of {folder} is nearly full")
    return (
        f"{folder} {'is writable' if nearest == folder else 'can be made'}, with {free / 2**30:,.1f} GiB free"
    )


def _broker(settings: Any) -> str:
    async def connect() -> None:
        name = getattr(settings, "host", None) or settings.name
        async with asyncio.timeout(_TIMEOUT_S):
            await MqttConnection(settings.broker, settings.mqtt, name).once(lambda _: asyncio.sleep(0))

    try:
        asyncio.run(connect())
    except (MqttError, TimeoutError) as error:
        raise KnockonError(f"cannot connect to {settings.broker}: {str(error) or 'no answer'}") from error
    return f"{settings.broker} takes the connection"


def _embedded_broker(port: int) -> str:
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError as error:
        raise _NotCheckable(f"port {port} is taken, which is right only if this daemon is running") from error
    return f"port {port} is free for the embedded one"


def _store(address: str) -> str:
    from knockon.reading import is_store
    from knockon.store import Store

    if not address:
        raise KnockonError("none is set: give --store")
    if "://" not in address and not is_store(address):
        return f"there is none yet; {_writable_folder(Path(address).expanduser())}"
    store, probe = Store(address), f"doctor.{uuid.uuid4().hex}"
    store.files.write(probe, b"")
    store.files.delete(probe)
    return f"{store.location} can be read and written; it knows {len(store.sites()):,} hosts"


def _database(url: str) -> str:
    from knockon.database.postgres import connect, describe

    with connect(url) as connection:
        query = "SELECT has_schema_privilege(current_schema(), 'CREATE')"
        if connection.execute(query).fetchone() != (True,):
            raise KnockonError(
                f"this user may not make tables in {describe(url)}: make it the database's owner"
            )
    return f"{describe(url)} takes the connection"


def _clock_against(servers: Sequence[str], authority: Path | None) -> str:
    """Against the first that is healthy, since the others may be its standbys."""
    context, failures = ssl.create_default_context(cafile=authority), []
    for server in servers:
        url = f"http{server.removeprefix('http').removeprefix('ws').rstrip('/')}/healthz"
        try:
            with urllib.request.urlopen(url, timeout=_TIMEOUT_S, context=context) as answer:
                ahead = time.time() - parsedate_to_datetime(answer.headers["Date"]).timestamp()
            break
        except OSError as error:
            failures.append(f"{server}: {error}")
    else:
        raise KnockonError(f"no healthy super node answers at {'; '.join(failures)}")
    if abs(ahead) > MAX_CLOCK_OFFSET_S:
        raise KnockonError(f"it is {ahead:+,.0f} s from that of {server}, which would misplace events")
    return f"within {abs(ahead) + 1:.0f} s of that of {server}"


def _clock_is_synchronised() -> str:
    query = ["timedatectl", "show", "--property=NTPSynchronized", "--value"]
    answer = shutil.which(query[0]) and subprocess.run(query, capture_output=True, text=True).stdout.strip()
    if answer == "yes":
        return "synchronised by NTP"
    state = "it is not synchronised by NTP" if answer else "systemd does not say if it is synchronised"
    raise _NotCheckable(f"{state}; give --server to compare it with the super node's")
