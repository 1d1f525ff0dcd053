"""Says in words who hears of what, for `knockon notify`."""

from collections.abc import Iterator

from knockon.core.errors import InputError
from knockon.core.events import SEVERITIES, Event
from knockon.core.labels import host_of, severity_of
from knockon.core.matchers import parse_matchers
from knockon.core.times import format_duration
from knockon.notify.receivers.base import Receiver
from knockon.notify.routes import Branch
from knockon.notify.settings import NotifySettings


def what_it_hears(settings: NotifySettings, receiver: Receiver) -> str:
    """The routes that lead to a receiver, as a sentence."""
    heard = []
    for branch in settings.router().branches:
        if receiver.name in branch.receivers:
            heard.append(", ".join([_selection(branch), *_conditions(branch)]))
        if receiver.name in branch.escalate_to:
            heard.append(f"{_selection(branch)}, {_escalation(branch)}")
    return "; ".join(heard) or ("a sign of life" if receiver.refresh_every_s else "nothing")


def event_with(labels_text: str) -> Event:
    """The event that an alert with these labels becomes, such as "team=pay,severity=critical"."""
    matchers = parse_matchers(labels_text)
    if any(matcher.operator != "=" for matcher in matchers):
        raise InputError(f"{labels_text!r} must be an alert's labels, such as team=pay,severity=critical")
    labels = {matcher.name: matcher.value for matcher in matchers}
    severity = severity_of(labels.get("severity", ""))
    return Event(0, host_of(labels), labels.get("alertname", ""), severity, labels=labels)


def who_hears(settings: NotifySettings, event: Event) -> list[str]:
    """A line for each receiver that the event is routed to, in the order of the routes."""
    lines = []
    for branch in settings.router().follow(event):
        if "incident" in branch.alerts and SEVERITIES.index(event.severity) >= SEVERITIES.index(
            branch.min_severity
        ):
            notifies = branch.wants("incident", event.severity)
            remarks = list(_conditions(branch)) if notifies else [f"but {event.severity} never notifies"]
            lines += [(name, remarks) for name in branch.receivers]
            if event.severity == "critical":
                lines += [(name, [_escalation(branch)]) for name in branch.escalate_to]
    told = (", ".join([f"{name} ({settings.receiver(name).kind})", *remarks]) for name, remarks in lines)
    return list(dict.fromkeys(told))


def _selection(branch: Branch) -> str:
    severity = "critical" if branch.min_severity == "critical" else "warning or critical"
    words = [severity, ", ".join(f"{kind}s" for kind in branch.alerts)]
    routes = branch.lineage[::-1]
    words += [f"named {', '.join(each.events)}" for each in routes if each.events != ("*",)]
    words += [f"on hosts {', '.join(each.hosts)}" for each in routes if each.hosts != ("*",)]
    if matchers := parse_matchers(text for each in routes for text in each.matchers):
        words.append(f"with {matchers}")
    return " ".join(words + ["that no inner route takes"] * bool(branch.children))


def _conditions(branch: Branch) -> Iterator[str]:
    if branch.owner_only:
        yield "unless the suspect's owner is told"
    if names := branch.route.active_time_intervals:
        yield f"only during {' or '.join(names)}"
    if names := branch.route.mute_time_intervals:
        yield f"except during {' or '.join(names)}"


def _escalation(branch: Branch) -> str:
    return f"if nobody acknowledges within {format_duration(branch.escalate_after)}"
