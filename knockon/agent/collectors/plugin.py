"""Collectors from other Python packages, found by entry point."""

from knockon.agent.collectors.interface import Collector
from knockon.agent.settings import PluginSettings
from knockon.core.errors import InputError, did_you_mean

ENTRY_POINT_GROUP = "knockon.collectors"


def load_plugin(settings: PluginSettings) -> Collector:
    """The entry point is called with the options, and returns the collector."""
    from importlib.metadata import entry_points  # A megabyte that most agents need not carry.

    installed = entry_points(group=ENTRY_POINT_GROUP)
    if settings.name not in installed.names:
        hint = did_you_mean(settings.name, installed.names) if installed else "none is installed"
        raise InputError(f"no plug-in {settings.name!r}; {hint}")
    try:
        collector = installed[settings.name].load()(**settings.options)
    except Exception as error:
        raise InputError(f"plug-in {settings.name!r} did not start: {error!r}") from error
    return lambda: {f"{settings.name}_{name}": value for name, value in collector().items()}
