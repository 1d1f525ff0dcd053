"""From typed functions to HTTP routes.

An operation is a plain async function, which the dashboard awaits in process. These parameters are filled by
name: the placeholders of its path, `query` (a struct, from the query string) and `body` (JSON of the
annotated type, `bytes`, or a `BodyStream`). The others are filled by type: the `Caller`, aiohttp's `Request`,
any of the server's services, such as `Jobs` or `Notifier`, and a dataclass whose fields are of those types.
"""

import asyncio
import codecs
import re
import typing
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, is_dataclass
from functools import cache
from importlib import import_module
from inspect import isfunction
from pkgutil import iter_modules
from types import ModuleType
from typing import Any, Literal

import msgspec
from aiohttp import web

from knockon.core.errors import InputError, TooLarge
from knockon.core.settings import convert_settings, decode_value
from knockon.server.access import Caller, Need
from knockon.server.web.guard import allow, caller_of

PREFIX = "/api/v1/"
MAX_BODY_BYTES = 1 << 20
_QUICK_TO_DECODE_BYTES = 1 << 18

BodyStream = AsyncIterator[bytes]
T = typing.TypeVar("T")
F = typing.TypeVar("F", bound=Callable[..., Awaitable[Any]])
Method = Literal["GET", "POST", "PUT", "DELETE"]

SERVICES = web.AppKey("services", dict[type, Any])

_encode = msgspec.json.Encoder(enc_hook=float).encode  # for `Duration`


@dataclass(frozen=True)
class Route:
    method: Method
    path: str  # under PREFIX, unless it begins with a slash
    need: Need
    operation: Callable[..., Awaitable[Any]]
    status: int  # 204 when the operation returns None
    max_bytes: int

    @property
    def url(self) -> str:
        return self.path if self.path.startswith("/") else PREFIX + self.path

    @property
    def types(self) -> dict[str, Any]:
        return types_of(self.operation)

    def add_to(self, app: web.Application) -> None:
        types = self.types

        async def handle(request: web.Request) -> web.StreamResponse:
            arguments = services_for(self.operation, request) | dict(request.match_info)
            if "query" in types:
                arguments["query"] = read_query(request, types["query"])
            if "body" in types:
                arguments["body"] = await _read_body(request, types["body"], self.max_bytes)
            if (result := await self.operation(**arguments)) is None:
                return web.Response(status=204)
            if isinstance(result, web.StreamResponse):
                return result
            return web.Response(body=_encode(result), status=self.status, content_type="application/json")

        # By default a placeholder matches no braces, which a host's name may hold.
        pattern = re.sub(r"{(\w+)}", r"{\1:[^/]+}", self.url)
        app.router.add_route(self.method, pattern, allow(self.need)(handle))


def route(
    method: Method, path: str, need: Need, status: int = 200, max_bytes: int = MAX_BODY_BYTES
) -> Callable[[F], F]:
    """Offer an operation to callers who have the role `need`."""

    def declare(operation: F) -> F:
        vars(operation)["route"] = Route(method, path, need, operation, status, max_bytes)
        return operation

    return declare


def declared_in(package: ModuleType) -> list[Any]:
    """The routes, or the pages, that a package's modules declare."""
    modules = [import_module(f"{package.__name__}.{each.name}") for each in iter_modules(package.__path__)]
    return [
        each.route
        for module in modules
        for each in vars(module).values()
        if isfunction(each) and each.__module__ == module.__name__ and hasattr(each, "route")
    ]


@cache
def types_of(operation: Callable[..., Any]) -> dict[str, Any]:
    return typing.get_type_hints(operation, include_extras=True)


def services_for(operation: Callable[..., Any], request: web.Request) -> dict[str, Any]:
    """The arguments of an operation that are found by their type."""
    services, found = request.app[SERVICES], dict[str, Any]()
    for name, shape in types_of(operation).items():
        if name in ("query", "body", "return"):
            continue
        if shape in services:
            found[name] = services[shape]
        elif shape is Caller:
            found[name] = caller_of(request)
        elif shape is web.Request:
            found[name] = request
        elif isinstance(shape, type) and is_dataclass(shape):
            found[name] = shape(**services_for(shape, request))
    return found


def read_query(request: web.Request, shape: type[T]) -> T:
    """The query string as a struct. An empty value, as a form sends for an empty field, is left out."""
    given = {name: value for name, value in request.query.items() if value}
    if "matchers" in given:  # It may be repeated, and all must pass.
        given["matchers"] = ", ".join(each.strip(" ,") for each in request.query.getall("matchers") if each)
    try:
        return msgspec.convert(given, shape, strict=False, dec_hook=decode_value)
    except msgspec.ValidationError as error:
        raise InputError(f"the query string: {error}") from error


async def _read_body(request: web.Request, shape: Any, max_bytes: int) -> Any:
    if shape == BodyStream:
        return _limited_body(request, max_bytes)
    body = b"".join([chunk async for chunk in _limited_body(request, max_bytes)])
    if shape is bytes:
        return body
    body = body.removeprefix(codecs.BOM_UTF8)
    if len(body) > _QUICK_TO_DECODE_BYTES:
        return await asyncio.to_thread(_decode, body, shape)
    try:
        return _decode(body or b"{}", shape)
    except InputError as error:
        raise error if body else InputError("the body is empty, and this route needs JSON") from None


async def _limited_body(request: web.Request, max_bytes: int) -> BodyStream:
    too_large = TooLarge(f"the body is larger than this route's limit of {max_bytes >> 10:,} KiB")
    if (request.content_length or 0) > max_bytes:
        raise too_large
    size = 0
    async for chunk in request.content.iter_any():
        size += len(chunk)
        if size > max_bytes:
            raise too_large
        yield chunk


def _decode(body: bytes, shape: Any) -> Any:
    try:
        return _decoder(shape).decode(body)
    except msgspec.ValidationError as error:
        # Read again as settings are, for a message that names the nearest right key.
        if "unknown field" in str(error):
            convert_settings(msgspec.json.decode(body), shape, where="the body")
        raise InputError(f"the body: {error}") from error
    except (ValueError, RecursionError, msgspec.DecodeError) as error:
        raise InputError(f"the body is not JSON: {error}") from error


@cache
def _decoder(shape: Any) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(shape, dec_hook=decode_value)
