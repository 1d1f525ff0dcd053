"""PMML models: uploading, binding and removing them."""

from datetime import datetime

from msgspec import Struct, structs

from knockon.core.errors import InputError
from knockon.core.names import MAX_NAME_LENGTH
from knockon.scoring.live.models import Binding
from knockon.server.access import Caller, Refused
from knockon.server.api.paging import Page, Paging, page_of
from knockon.server.api.views import covers, moment, not_found, own_hosts
from knockon.server.models import ModelRecord
from knockon.server.node import Node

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


async def list_models(node: Node, caller: Caller, query: Paging) -> Page[ModelView]:
    """List models by name."""
    records = [record for _, record in sorted(node.models.records.items()) if _sees(caller, record)]
    return page_of(records, query, lambda record: _view(node, record))


async def get_model(node: Node, caller: Caller, name: str) -> ModelView:
    """Show a model."""
    return _view(node, _find(node, caller, name))


async def upload_model(node: Node, caller: Caller, name: str, body: bytes) -> ModelView:
    """Add the PMML file that is the body. One that replaces a bound model takes over from it with no gap."""
    own_hosts(caller, None)
    if len(name) > MAX_NAME_LENGTH or not name.strip(" ."):
        raise InputError(f"a model's name has up to {MAX_NAME_LENGTH} characters, not all dots or spaces")
    return await install_model(node, caller, name, body, None)


async def bind_model(node: Node, caller: Caller, name: str, body: Binding) -> ModelView:
    """Put a model to work on some hosts. A model that knockon trained needs no more than `{}`."""
    hosts = own_hosts(caller, None if body.hosts == ("*",) else body.hosts)
    async with node.models.editing:
        await node.models.bind(_find(node, caller, name).name, structs.replace(body, hosts=hosts))
        return _view(node, node.models.records[name])


async def unbind_model(node: Node, caller: Caller, name: str) -> None:
    """Stop scoring a model, and keep its file. Its active events end."""
    async with node.models.editing:
        await node.models.bind(_find(node, caller, name).name, None)


async def remove_model(node: Node, caller: Caller, name: str) -> None:
    """Remove a model. Its active events end."""
    async with node.models.editing:
        await node.models.remove(_find(node, caller, name).name)


async def install_model(
    node: Node, caller: Caller, name: str, pmml: bytes, binding: Binding | None
) -> ModelView:
    """Add a model or replace its file, keeping its binding unless one is given."""
    async with node.models.editing:
        old = node.models.records.get(name)
        if old and not _sees(caller, old):
            raise Refused(f"the name {name!r} is taken: choose another", 409)
        binding = binding or (old.binding if old else None)
        return _view(node, await node.models.add(name, pmml, caller.name, caller.hosts, binding))


def _sees(caller: Caller, record: ModelRecord) -> bool:
    return covers(caller, record.scope) and (record.binding is None or covers(caller, record.binding.hosts))


def _find(node: Node, caller: Caller, name: str) -> ModelRecord:
    if (record := node.models.records.get(name)) is None or not _sees(caller, record):
        raise not_found("model", name)
    return record


def _view(node: Node, record: ModelRecord) -> ModelView:
    bound = node.models.live.bound.get(record.name)
    return ModelView(
        name=record.name,
        kind=record.kind,
        inputs=record.inputs,
        outputs=record.outputs,
        added=moment(record.added),
        by=record.by,
        configured=record.file is None,
        binding=record.binding,
        scored=bound.scored if bound else 0,
        failed=bound.failed if bound else 0,
        error=node.models.errors.get(record.name) or (bound.last_error if bound else None),
    )
