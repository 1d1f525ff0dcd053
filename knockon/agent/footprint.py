"""Keeps a module that the agent never uses out of its memory."""

import sys
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType


def import_mqtt_without_http() -> None:
    """paho imports `urllib.request`, a twelfth of an agent's memory, and uses it only if PySocks is there."""
    if "urllib.request" not in sys.modules and not find_spec("socks"):
        sys.modules["urllib.request"] = ModuleType("urllib.request")
        try:
            import_module("paho.mqtt.client")
        finally:
            del sys.modules["urllib.request"]  # Whoever imports it later gets the real one.
