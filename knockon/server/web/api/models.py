"""PMML models: uploading, binding and removing them."""

from datetime import datetime

from msgspec import Struct, structs

from knockon.core.errors import InputError
from knockon.core.names import MAX_NAME_LENGTH
from knockon.scoring.models.bindings import Binding
from knockon.server.access import Caller
from knockon.server.models import Models
from knockon.server.web.api.paging import Page, Paging, page_of
from knockon.server.web.api.routing import route
from knockon.server.web.api.views import Replacing, moment, not_found, own_hosts, view_of

MAX_MODEL_BYTES = 64 << 20


class ModelView(Struct, kw_only=True):
    name: str
    kind: str
    inputs: list[str]
    outputs: list[str]
    added: datetime
    by: str
    configured: bool  # by the server's settings, where alone it can be changed
    binding: Binding | None  # null while it is not at work
    scored: int
    failed: int
    error: str | None


@route("GET", "models", "viewer")
async def list_models(models: Models, caller: Caller, query: Paging) -> Page[ModelView]:
    """List models by name."""
    return page_of(sorted(models.keys_for(caller).items()), query, lambda each: _view(models, *each))


@route("GET", "models/{name}", "viewer")
async def get_model(models: Models, caller: Caller, name: str) -> ModelView:
    """Show a model."""
    return _view(models, name, _key(models, caller, name))


@route("PUT", "models/{name}", "operator", max_bytes=MAX_MODEL_BYTES)
async def upload_model(models: Models, caller: Caller, name: str, query: Replacing, body: bytes) -> ModelView:
    """Add the PMML file that is the body. One that replaces a bound model takes over from it with no gap."""
    own_hosts(caller, None)
    if len(name) > MAX_NAME_LENGTH or not name.strip(" ."):
        raise InputError(f"a model's name has up to {MAX_NAME_LENGTH} characters, not all dots or spaces")
    return await install_model(models, caller, name, body, query)


@route("PUT", "models/{name}/binding", "operator")
async def bind_model(models: Models, caller: Caller, name: str, body: Binding) -> ModelView:
    """Put a model to work on some hosts. A model that knockon trained needs no more than `{}`."""
    hosts = own_hosts(caller, None if body.hosts == ("*",) else body.hosts)
    async with models.editing:
        await models.bind(_key(models, caller, name), structs.replace(body, hosts=hosts))
        return await get_model(models, caller, name)


@route("DELETE", "models/{name}/binding", "operator")
async def unbind_model(models: Models, caller: Caller, name: str) -> None:
    """Stop scoring a model, and keep its file. Its active events end."""
    async with models.editing:
        await models.bind(_key(models, caller, name), None)


@route("DELETE", "models/{name}", "operator")
async def remove_model(models: Models, caller: Caller, name: str) -> None:
    """Remove a model. Its active events end."""
    async with models.editing:
        await models.remove(_key(models, caller, name))


async def install_model(
    models: Models,
    caller: Caller,
    name: str,
    pmml: bytes,
    replacing: Replacing,
    binding: Binding | None = None,
    within_s: float | None = None,
) -> ModelView:
    """Add a model or replace its file. One that is bound keeps its binding."""
    async with models.editing:
        if old := models.records.get(models.keys_for(caller).get(name, "")):
            kept = "; its binding stays" if old.binding else ""
            replacing.check(f"the model {name!r}, which {old.by} added on {moment(old.added):%Y-%m-%d}{kept}")
        key = await models.add(name, pmml, caller, binding, within_s)
        names = {key: name for name, key in models.keys_for(caller).items()}
        return _view(models, names[key], key)


def _key(models: Models, caller: Caller, name: str) -> str:
    if (key := models.keys_for(caller).get(name)) is None:
        raise not_found("model", name)
    return key


def _view(models: Models, name: str, key: str) -> ModelView:
    record, bound = models.records[key], models.live.bound.get(key)
    return view_of(
        ModelView,
        record,
        name=name,
        configured=record.file is None,
        scored=bound.scored if bound else 0,
        failed=bound.failed if bound else 0,
        error=models.errors.get(key) or (bound.last_error if bound else None),
    )
