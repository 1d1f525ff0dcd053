"""The `[notify]` table of the super node's settings."""

from collections import Counter

from msgspec.structs import replace

from knockon.core.errors import InputError, did_you_mean
from knockon.core.settings import Settings
from knockon.core.times import Duration
from knockon.notify.receivers import AnyReceiver
from knockon.notify.receivers.base import Receiver
from knockon.notify.receivers.http import check_url
from knockon.notify.routes import AlertRoute, Router
from knockon.notify.time_intervals import TimeInterval


class NotifySettings(Settings, frozen=True, kw_only=True):
    receivers: tuple[AnyReceiver, ...] = ()
    routes: tuple[AlertRoute, ...] = ()
    time_intervals: tuple[TimeInterval, ...] = ()
    group_wait: Duration = Duration(30)  # for the rest of an incident to arrive before its first notice
    update_every: Duration = Duration(300)  # at most, for an incident that grows
    repeat_every: Duration = Duration(4 * 3600)  # for what is critical and not acknowledged; 0 is never
    dashboard_url: str | None = None  # as readers reach it

    def __post_init__(self) -> None:
        names = Counter(receiver.name for receiver in self.receivers)
        for name, count in names.items():
            if count > 1:
                raise InputError(f"{count} receivers are named {name!r}")
        if not all(route.receivers for route in self.routes):
            raise InputError("each [[notify.routes]] table needs `receivers`")
        for name in self._routed_names():
            self.receiver(name)
        known = {interval.name for interval in self.time_intervals}
        for route in self._all_routes():
            for name in {*route.mute_time_intervals, *route.active_time_intervals} - known:
                hint = did_you_mean(name, known) if known else "there is no [[notify.time_intervals]] table"
                raise InputError(f"no time interval is named {name!r}; {hint}")
        if self.dashboard_url is not None:
            check_url(self.dashboard_url, "dashboard_url")

    def receiver(self, name: str) -> Receiver:
        named = {receiver.name: receiver for receiver in self.receivers}
        if name not in named:
            hint = did_you_mean(name, named) if named else "there is no [[notify.receivers]] table"
            raise InputError(f"no receiver is named {name!r}; {hint}")
        return named[name]

    def router(self) -> Router:
        """The routes, and for each receiver that none names, the default route of its type."""
        named = self._routed_names()
        defaults = [
            AlertRoute(receivers=(receiver.name,), alerts=receiver.default_alerts)
            for receiver in self.receivers
            if receiver.default_alerts and receiver.name not in named
        ]
        return Router([self._timed(route) for route in (*self.routes, *defaults)])

    def _timed(self, route: AlertRoute) -> AlertRoute:
        times = ("group_wait", "repeat_every")
        return replace(route, **{name: getattr(self, name) for name in times if getattr(route, name) is None})

    def _all_routes(self) -> list[AlertRoute]:
        return [route for outermost in self.routes for route in outermost.walk()]

    def _routed_names(self) -> set[str]:
        return {
            name for route in self._all_routes() for name in (*route.receivers, *(route.escalate_to or ()))
        }
