"""The `[notify]` table of the super node's settings."""

from collections import Counter

from knockon.core.errors import InputError, did_you_mean
from knockon.core.settings import Settings
from knockon.core.times import Duration
from knockon.notify.receivers import AnyReceiver, Receiver
from knockon.notify.receivers.http import check_url
from knockon.notify.routing import Route


class NotifySettings(Settings, frozen=True, kw_only=True):
    receivers: tuple[AnyReceiver, ...] = ()
    routes: tuple[Route, ...] = ()
    group_wait: Duration = Duration(30)  # for the rest of an incident to arrive before its first notice
    update_every: Duration = Duration(300)  # at most, for an incident that grows
    dashboard_url: str | None = None  # as readers reach it

    def __post_init__(self) -> None:
        names = Counter(receiver.name for receiver in self.receivers)
        for name, count in names.items():
            if count > 1:
                raise InputError(f"{count} receivers are named {name!r}")
        for route in self.routes:
            for name in route.receivers:
                self.receiver(name)
        if self.dashboard_url is not None:
            check_url(self.dashboard_url, "dashboard_url")

    def receiver(self, name: str) -> Receiver:
        named = {receiver.name: receiver for receiver in self.receivers}
        if name not in named:
            hint = did_you_mean(name, named) if named else "there is no [[notify.receivers]] table"
            raise InputError(f"no receiver is named {name!r}; {hint}")
        return named[name]

    def routes_to(self, receiver: Receiver) -> list[Route]:
        """The routes that name the receiver or, if none does, the default for its type."""
        if not receiver.default_alerts:
            return []
        named = [route for route in self.routes if receiver.name in route.receivers]
        return named or [Route(receivers=(receiver.name,), alerts=receiver.default_alerts)]
