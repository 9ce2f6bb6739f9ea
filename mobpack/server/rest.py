"""REST: the routes that methods declare, and the OpenAPI document made from them."""

import re
from collections.abc import Awaitable, Callable
from functools import cache
from typing import Any, NamedTuple

import msgspec
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route, Router
from starlette.types import Receive, Scope, Send

from mobpack.server.files import BYTES, MOB_FILE_PATH, RUN_FILE_PATH, UPLOAD_PATH
from mobpack.server.guard import JSON, client_of, read_body
from mobpack_runtime.errors import InputError
from mobpack_runtime.files.sources import Upload
from mobpack_runtime.rpc.table import Method, all_methods
from mobpack_runtime.store.journal import encode
from mobpack_runtime.team import Team

Json = dict[str, Any]


class Endpoint(NamedTuple):
    verb: str
    path: str
    method: Method


STREAM_PATH = "/v1/mobs/{mob_id}/stream"
LIVE_PATH = "/v1/mobs/{mob_id}/members/{identity}/live"


def endpoints() -> list[Endpoint]:
    found = []
    for method in all_methods().values():
        if method.rest is not None:
            verb, path = method.rest.split()
            found.append(Endpoint(verb, path, method))
    return found


async def serve(scope: Scope, receive: Receive, send: Send) -> None:
    """The routes are made at the first request, since that imports every group of methods."""
    await _router()(scope, receive, send)


@cache
def _router() -> Router:
    paths: dict[str, dict[str, Method]] = {}
    for endpoint in endpoints():
        paths.setdefault(endpoint.path, {})[endpoint.verb] = endpoint.method
    routes = [Route(path, _handler(verbs), methods=list(verbs)) for path, verbs in paths.items()]
    return Router(routes, redirect_slashes=False)


def _handler(methods: dict[str, Method]) -> Callable[[Request], Awaitable[Response]]:
    async def handle(request: Request) -> Response:
        method = methods["GET" if request.method == "HEAD" else request.method]
        client = client_of(request)
        params = request.path_params
        try:
            if request.method == "POST":
                params = msgspec.json.decode(await read_body(request) or "{}", type=Json) | params
            elif request.scope["query_string"]:
                params = _from_query(request, method)
        except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
            raise InputError(str(error), code="invalid_params") from None
        result = await client.call(client.rest, request.receive, method.name, params)
        return Response(encode(result), media_type=JSON)

    return handle


def _from_query(request: Request, method: Method) -> Json:
    client_of(request).rest.require_method(method)
    given: Json = {**request.query_params, **request.path_params}
    if given.pop("label", None) is not None:
        given["labels"] = dict(p.partition("=")[::2] for p in request.query_params.getlist("label"))
    params: Json = msgspec.to_builtins(msgspec.convert(given, method.params, strict=False))
    return params


def openapi(team: Team, mob_id: str) -> Json:
    offered = endpoints()
    shapes = [shape for each in offered for shape in (each.method.params, each.method.result)]
    schemas, components = msgspec.json.schema_components(
        shapes, ref_template="#/components/schemas/{name}"
    )
    paths: dict[str, Json] = {}
    for endpoint, params, result in zip(offered, schemas[::2], schemas[1::2], strict=True):
        fields = components[params["$ref"].rpartition("/")[2]]
        operation = _operation(endpoint, fields, result, mob_id)
        paths.setdefault(endpoint.path, {})[endpoint.verb.lower()] = operation
    cursor = {"type": "integer", "minimum": 0}
    paths[STREAM_PATH] = {
        "get": {
            "operationId": "mob_stream",
            "summary": "A mob's events as they happen, from a cursor or from now.",
            "parameters": [
                _parameter("mob_id", "path", {"type": "string", "examples": [mob_id]}),
                _parameter("after", "query", cursor),
                _parameter("Last-Event-ID", "header", cursor),
            ],
            "responses": _responses("text/event-stream", {"type": "string"}),
        }
    }
    paths |= _file_paths(mob_id)
    return {
        "openapi": "3.1.0",
        "info": {"title": team.name, "version": team.version, "description": team.description},
        "paths": paths,
        "security": [{"token": []}],
        "components": {
            "schemas": components,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _file_paths(mob_id: str) -> dict[str, Json]:
    text = {"type": "string", "minLength": 1}
    content = {"type": "string", "format": "binary"}
    upload = {
        "operationId": "upload",
        "summary": "Store a file for a run that starts within the hour.",
        "description": "Needs the scope `send_command`.",
        "parameters": [_parameter("name", "query", text) | {"required": True}],
        "requestBody": {"required": True, "content": {BYTES: {"schema": content}}},
        "responses": _responses(JSON, msgspec.json.schema(Upload)["$defs"]["Upload"]),
    }
    paths: dict[str, Json] = {UPLOAD_PATH: {"post": upload}}
    owners = {"run": (RUN_FILE_PATH, text), "mob": (MOB_FILE_PATH, text | {"examples": [mob_id]})}
    for owner, (path, its_id) in owners.items():
        download = {
            "operationId": f"{owner}_download",
            "summary": f"One of the files that a {owner} has written.",
            "description": "Needs the scope `read_history`.",
            "parameters": [
                _parameter(f"{owner}_id", "path", its_id),
                _parameter("name", "path", text),
            ],
            "responses": _responses(BYTES, content),
        }
        paths[path] = {"get": download}
    return paths


def _operation(endpoint: Endpoint, fields: Json, result: Json, mob_id: str) -> Json:
    method = endpoint.method
    in_path = re.findall(r"{(\w+)}", endpoint.path)
    rest = {k: v for k, v in fields["properties"].items() if k not in (*in_path, "subscribe")}
    operation: Json = {
        "operationId": method.name.replace("/", "_"),
        "summary": method.handler.__doc__,
        "description": f"Needs the scope `{method.scope}`.",
        "parameters": [
            _parameter(name, "path", {"type": "string", "minLength": 1} | example)
            for name in in_path
            for example in [{"examples": [mob_id]} if name == "mob_id" else {}]
        ],
        "responses": _responses(JSON, result),
    }
    if endpoint.verb != "POST":
        if rest.pop("labels", None):
            rest["label"] = {"type": "array", "items": {"type": "string", "examples": ["tier=1"]}}
        operation["parameters"] += [_parameter(k, "query", v) for k, v in rest.items()]
    elif rest:
        required = [name for name in fields["required"] if name in rest]
        body = {"type": "object", "properties": rest, "required": required}
        content = {JSON: {"schema": body | {"additionalProperties": False}}}
        operation["requestBody"] = {"required": bool(required), "content": content}
    return operation


def _parameter(name: str, place: str, schema: Json) -> Json:
    return {"name": name, "in": place, "required": place == "path", "schema": schema}


def _responses(media_type: str, schema: Json) -> Json:
    error = {"type": "object", "required": ["code", "message"]}
    refusal = {"type": "object", "properties": {"error": error}, "required": ["error"]}
    return {
        "200": {"description": "Done.", "content": {media_type: {"schema": schema}}},
        "default": {"description": "Not done.", "content": {JSON: {"schema": refusal}}},
    }
