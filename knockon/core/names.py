"""What hosts, events and attributes may be called on their way from an agent to the store."""

import re
from functools import lru_cache
from typing import Annotated

from msgspec import Meta

from knockon.core.errors import InputError

MAX_NAME_LENGTH = 256
MAX_ATTRIBUTE_LENGTH = 100

EventName = Annotated[str, Meta(min_length=1, max_length=MAX_NAME_LENGTH)]

_HOST = re.compile(rf"[^/+#\x00-\x1f\x7f-\x9f\ud800-\udfff]{{1,{MAX_NAME_LENGTH}}}")
_SURROGATE = re.compile(r"[\ud800-\udfff]")


def check_event_name(name: str) -> None:
    if not name.strip() or len(name) > MAX_NAME_LENGTH:
        raise InputError(f"an event's name has 1 to {MAX_NAME_LENGTH} characters, and {name[:40]!r} does not")
    if _SURROGATE.search(name):
        raise InputError(f"an event's name must be UTF-8, and {name[:40]!r} is not")


def check_host_name(name: str) -> None:
    """An agent's host is one level of an MQTT topic."""
    if not _HOST.fullmatch(name):
        raise InputError(
            f"{name[:40]!r} cannot name a host: use 1 to {MAX_NAME_LENGTH} characters, "
            "without /, +, # or control characters"
        )


@lru_cache(maxsize=4096)
def attribute_name(text: str) -> str:
    """A name that is a plain SQL column of `samples`.

    >>> [attribute_name(text) for text in ("disk_used /var/log", "HTTP.5xx", "5min", "time", "Größe")]
    ['disk_used_var_log', 'http_5xx', '_5min', 'time_value', 'größe']
    """
    name = "_".join(re.findall(r"[^\W_]+", text.lower()))
    if not name[:1].isalpha():
        name = f"_{name}"
    return f"{name}_value" if name in ("time", "host") else name[:MAX_ATTRIBUTE_LENGTH].rstrip("_") or "_"
