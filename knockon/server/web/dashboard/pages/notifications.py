"""Silences and receivers."""

import re
from collections.abc import Callable
from datetime import datetime
from typing import Any

from msgspec import Struct

from knockon.core.alerts import Incident
from knockon.core.errors import Forbidden, InputError
from knockon.core.matchers import parse_matchers
from knockon.core.settings import convert_settings
from knockon.core.times import parse_duration
from knockon.notify import Notifier
from knockon.notify.repeats import parse_repeat
from knockon.notify.time_intervals import time_zone
from knockon.server.web.api import notifications, silences
from knockon.server.web.api.paging import MAX_PAGE_ITEMS, Paging
from knockon.server.web.dashboard.rendering import Context, Visit, page


class SilenceForm(Struct):
    """As it was typed."""

    matchers: str = ""
    hosts: str = ""
    events: str = ""
    alert: str = ""
    starts: str = ""
    zone: str = ""
    duration: str = ""
    repeat: str = ""
    comment: str = ""
    step: str = ""  # "preview" once it has been sent


@page("/silences", "silences.html", "viewer")
async def silence_list(visit: Visit, notifier: Notifier) -> Context:
    query = visit.query(silences.SilenceQuery, limit=50)
    found = await visit.ask(silences.list_silences, query=query)
    named = {silence.alert for silence in found.items} if visit.caller.whole_fleet else set()
    incidents = (each for each in notifier.open_alerts() if isinstance(each, Incident) and each.id in named)
    return {"query": query, "silences": found, "titles": {each.id: each.title for each in incidents}}


@page("/silences/new", "new_silence.html", "operator")
async def new_silence(visit: Visit) -> Context:
    """The form or, once it is understood, what it would do. Only the second has the button that saves."""
    form = visit.query(SilenceForm)
    context: Context = {"form": form, "errors": {}, "preview": None}
    if form.step != "preview":
        return context
    body, errors = read_form(form)
    if not errors:
        try:
            asked = convert_settings(body, silences.NewSilence, where="the form")
            context |= {"body": body, "preview": await visit.ask(silences.preview_silence, body=asked)}
        except (InputError, Forbidden) as error:
            errors[_field_of(str(error))] = str(error).replace("`", "")
    return context | {"errors": errors}


@page("/receivers", "receivers.html", "viewer")
async def receivers(visit: Visit) -> Context:
    query = visit.query(notifications.DeliveryQuery, limit=50)
    return {
        "query": query,
        "receivers": await visit.ask(notifications.list_receivers, query=Paging(limit=MAX_PAGE_ITEMS)),
        "deliveries": await visit.ask(notifications.list_deliveries, query=query),
    }


def read_form(form: SilenceForm) -> tuple[dict[str, Any], dict[str, str]]:
    """The body for `POST silences`, and what is wrong with each field."""
    zone = form.zone.strip() or "UTC"
    readers: dict[str, Callable[[str], Any]] = {
        "matchers": lambda text: parse_matchers(text).texts(),
        "hosts": lambda text: text.replace(",", " ").split(),
        "events": lambda text: [name.strip() for name in text.split(",") if name.strip()],
        "alert": str,
        "zone": time_zone,
        "starts": lambda text: _start(text, zone),
        "duration": _duration,
        "repeat": lambda text: str(parse_repeat(f"{text}, {zone}" if re.search(r":\d\d$", text) else text)),
        "comment": str,
    }
    body: dict[str, Any] = {}
    errors: dict[str, str] = {}
    for name, read in readers.items():
        try:
            if (text := getattr(form, name).strip()) and (value := read(text)):
                body["starts_at" if name == "starts" else name] = value
        except InputError as error:
            if str(error) not in errors.values():
                errors[name] = str(error)
    body.pop("zone", None)
    if "matchers" not in errors and not body.keys() & {"matchers", "hosts", "events", "alert"}:
        errors["matchers"] = "say what to silence: labels, hosts or alerts. For everything, put * under Hosts"
    if not form.duration.strip() and not form.repeat.strip():
        errors["duration"] = "say how long it lasts, such as 2h"
    return body, errors


def _duration(text: str) -> str:
    if not parse_duration(text):
        raise InputError("it must last longer than that")
    if text[-1].isdigit():
        raise InputError(f"{text} needs a unit, such as 30m, 2h or 1d")
    return text


def _start(text: str, zone: str) -> str:
    tzinfo = time_zone(zone)
    try:
        start = datetime.fromisoformat(text)
    except ValueError:
        raise InputError(f"{text!r} is not a time; write one as 2027-03-14 02:00") from None
    return (start if start.tzinfo else start.replace(tzinfo=tzinfo)).isoformat()


def _field_of(message: str) -> str:
    """The field that one of the API's complaints is about."""
    fields = {
        "matchers": "matchers",
        "hosts": "hosts",
        "events": "events",
        "comment": "comment",
        "starts within": "starts",
    }
    return next((field for word, field in fields.items() if word in message), "duration")
