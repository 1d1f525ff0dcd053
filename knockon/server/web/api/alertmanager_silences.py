"""Silences and status in Alertmanager's API v2, for `amtool` and the like."""

import time
from datetime import datetime
from importlib.metadata import version
from typing import Any

from aiohttp import web
from msgspec import Struct
from msgspec.structs import replace

from knockon.core.errors import InputError
from knockon.core.matchers import Matcher, Operator
from knockon.notify import Notifier, Silence
from knockon.notify.routes import ANY
from knockon.server.access import Caller, Projects
from knockon.server.web.api import silences
from knockon.server.web.api.routing import route
from knockon.server.web.api.silences import NewSilence, ZonedTime, find_silence
from knockon.server.web.api.views import moment

_OPERATORS: dict[tuple[bool, bool], Operator] = {
    (True, False): "=",
    (False, False): "!=",
    (True, True): "=~",
    (False, True): "!~",
}
_MAX_AUTHOR_LENGTH = 100
_STARTED = time.time()


class AlertmanagerMatcher(Struct, rename="camel"):
    name: str
    value: str
    is_regex: bool = False
    is_equal: bool = True


class PostableSilence(Struct, rename="camel", kw_only=True):
    id: str = ""  # of the silence to replace
    matchers: list[AlertmanagerMatcher]
    starts_at: ZonedTime
    ends_at: ZonedTime
    created_by: str = ""
    comment: str = ""


class GettableSilence(PostableSilence, kw_only=True):
    """A repeating silence shows its present or next window."""

    status: dict[str, str]
    updated_at: datetime


@route("GET", "/api/v2/silences", "viewer")
async def list_alertmanager_silences(
    notifier: Notifier, caller: Caller, request: web.Request
) -> list[GettableSilence]:
    """List silences as Alertmanager does. Each `filter` in the query string is a matcher."""
    found = silences.visible_silences(notifier, caller, request.query.getall("filter", []))
    return list(map(_gettable, found))


@route("GET", "/api/v2/silence/{id}", "viewer")
async def get_alertmanager_silence(notifier: Notifier, caller: Caller, id: str) -> GettableSilence:
    """Show a silence as Alertmanager does."""
    return _gettable(find_silence(notifier, caller, id))


@route("POST", "/api/v2/silences", "operator")
async def post_alertmanager_silence(
    notifier: Notifier, projects: Projects, caller: Caller, body: PostableSilence
) -> dict[str, str]:
    """Add a silence or, given its `id`, change one."""
    if not body.matchers or not all(each.name for each in body.matchers):
        raise InputError("a silence needs at least one matcher, and each needs a name")
    now = time.time()
    matchers = [
        Matcher(each.name, _OPERATORS[each.is_equal, each.is_regex], each.value) for each in body.matchers
    ]
    asked = NewSilence(
        starts_at=body.starts_at,
        ends_at=body.ends_at,
        matchers=tuple(map(str, matchers)),
        comment=body.comment,
    )
    silence = silences.read_silence(asked, caller, now)
    if body.created_by not in ("", caller.name):  # Anyone can claim a name, so the token's stays beside it.
        author = body.created_by.removesuffix(f" ({caller.name})")[:_MAX_AUTHOR_LENGTH]
        silence = replace(silence, by=f"{author} ({caller.name})")
    if body.id and (old := find_silence(notifier, caller, body.id)).state(now) != "expired":
        if old.repeat:
            raise InputError("this API cannot change a repeating silence; expire it, and add another")
        silence = _changed(old, silence, matchers, now)
    return {"silenceID": silences.add_silence(notifier, projects, silence, now).id}


@route("DELETE", "/api/v2/silence/{id}", "operator")
async def expire_alertmanager_silence(notifier: Notifier, caller: Caller, id: str) -> web.Response:
    """End a silence."""
    notifier.silencer.end(find_silence(notifier, caller, id).id, time.time())
    return web.Response()


@route("GET", "/api/v2/status", "viewer")
async def get_alertmanager_status() -> dict[str, Any]:
    """Answer as an Alertmanager without a cluster. The settings hold secrets, and are left out."""
    unknown = dict.fromkeys(("revision", "branch", "buildUser", "buildDate", "goVersion"), "")
    return {
        "cluster": {"status": "disabled", "peers": []},
        "config": {"original": ""},
        "uptime": moment(_STARTED),
        "versionInfo": {"version": version("knockon"), **unknown},
    }


def _changed(old: Silence, new: Silence, matchers: list[Matcher], now: float) -> Silence:
    """With the same matchers it keeps its conditions, some of which no matcher can express."""
    started = old.starts_at <= now and new.starts_at <= now
    times = {"id": old.id, "starts_at": old.starts_at if started else new.starts_at, "until": new.until}
    if {(each.name, each.operator, each.value) for each in matchers} == set(old.as_matchers()):
        return replace(old, **times, comment=new.comment, by=new.by)
    if old.alert or old.events != ANY or old.hosts != new.hosts:
        raise InputError("this API cannot change what this silence matches; expire it, and add another")
    return replace(new, **times)


def _gettable(silence: Silence) -> GettableSilence:
    now = time.time()
    start, end = next(silence.windows(now), (silence.starts_at, silence.until or now))
    return GettableSilence(
        id=silence.id,
        matchers=[
            AlertmanagerMatcher(name, value, is_regex="~" in operator, is_equal="!" not in operator)
            for name, operator, value in silence.as_matchers()
        ],
        starts_at=moment(start),
        ends_at=moment(end),
        created_by=silence.by,
        comment=silence.comment,
        status={"state": silence.state(now)},
        updated_at=moment(silence.updated),
    )
