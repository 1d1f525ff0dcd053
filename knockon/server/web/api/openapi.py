"""The OpenAPI document, made from the types that validate requests."""

import inspect
import re
from collections.abc import Sequence
from typing import Any

import msgspec
from aiohttp import web

import knockon
from knockon.core.times import Duration
from knockon.server.web.api.problems import PROBLEM_TYPE, Problem
from knockon.server.web.api.routing import BodyStream, Route

Json = dict[str, Any]


def openapi_document(routes: Sequence[Route]) -> Json:
    shapes = [Problem]
    for route in routes:
        shapes += [route.types[name] for name in ("query", "body", "return") if _is_json(route, name)]
    schemas, components = msgspec.json.schema_components(
        shapes, schema_hook=_own_type, ref_template="#/components/schemas/{name}"
    )
    schema_of = dict(zip(shapes, schemas, strict=True))
    paths: dict[str, Json] = {}
    for route in routes:
        operation = _operation(route, schema_of, components)
        paths.setdefault(route.url, {})[route.method.lower()] = operation
    return {
        "openapi": "3.1.0",
        "info": {"title": "knockon", "version": knockon.__version__},
        "paths": paths,
        "security": [{"token": []}],
        "components": {
            "schemas": components,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _operation(route: Route, schema_of: dict[Any, Json], components: Json) -> Json:
    summary, _, description = (inspect.getdoc(route.operation) or "").partition("\n\n")
    failure = {"description": "A problem", "content": {PROBLEM_TYPE: {"schema": schema_of[Problem]}}}
    operation: Json = {
        "operationId": route.operation.__name__,
        "tags": [route.operation.__module__.rpartition(".")[2]],
        "summary": summary,
        "description": description,
        "x-role": route.need,
        "parameters": _parameters(route, schema_of, components),
        "responses": {"default": failure},
    }
    if route.need == "anyone":
        operation["security"] = []
    if _is_json(route, "body"):
        content = {"application/json": {"schema": schema_of[route.types["body"]]}}
        operation["requestBody"] = {"required": True, "content": content}
    elif "body" in route.types:
        operation["requestBody"] = {"required": True, "content": {"application/octet-stream": {}}}
    success: Json = {"description": "Done"}
    if _is_json(route, "return"):
        success["content"] = {"application/json": {"schema": schema_of[route.types["return"]]}}
    operation["responses"]["204" if route.types["return"] is type(None) else str(route.status)] = success
    return operation


def _parameters(route: Route, schema_of: dict[Any, Json], components: Json) -> list[Json]:
    parameters = [
        {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
        for name in re.findall(r"{(\w+)}", route.path)
    ]
    if "query" in route.types:
        query = components[schema_of[route.types["query"]]["$ref"].rpartition("/")[2]]
        parameters += [
            {"name": name, "in": "query", "required": name in query["required"], "schema": schema}
            for name, schema in query["properties"].items()
        ]
    return parameters


def _is_json(route: Route, name: str) -> bool:
    shape = route.types.get(name, bytes)
    if isinstance(shape, type) and issubclass(shape, web.StreamResponse):
        return False
    return shape not in (bytes, BodyStream, type(None))


def _own_type(kind: type) -> Json:
    if kind is Duration:
        return {"type": ["number", "string"], "description": "Seconds, or text such as 10m"}
    raise NotImplementedError(kind)
