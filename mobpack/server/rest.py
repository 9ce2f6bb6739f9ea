"""REST: a path for each of the common methods, and the OpenAPI document made from that list."""

import re
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

import msgspec
from starlette.requests import Request
from starlette.responses import Response

from mobpack.server.guard import JSON, client_of, read_body
from mobpack_runtime.engine.members import MemberSnapshot, WorkResult
from mobpack_runtime.errors import InputError
from mobpack_runtime.rpc.table import Method, find_method
from mobpack_runtime.runs.reports import RunReport
from mobpack_runtime.store.journal import encode
from mobpack_runtime.team import Team

Json = dict[str, Any]


class Endpoint(NamedTuple):
    verb: str
    path: str
    method: str
    result: object = Json


_MOB = "/v1/mobs/{mob_id}"
_MEMBER = _MOB + "/members/{identity}"
_RUN = "/v1/runs/{run_id}"
STREAM_PATH, LIVE_PATH = _MOB + "/stream", _MEMBER + "/live"

ENDPOINTS = (
    Endpoint("GET", _MOB + "/members", "mob/find_members", dict[str, list[MemberSnapshot]]),
    Endpoint("POST", _MOB + "/members", "mob/spawn", MemberSnapshot),
    Endpoint("GET", _MEMBER, "mob/member", MemberSnapshot),
    Endpoint("DELETE", _MEMBER, "mob/retire"),
    Endpoint("POST", _MEMBER + "/respawn", "mob/respawn", MemberSnapshot),
    Endpoint("POST", _MEMBER + "/send", "mob/send"),
    Endpoint("POST", _MEMBER + "/force-cancel", "mob/force_cancel"),
    Endpoint("GET", _MEMBER + "/history", "mob/history"),
    Endpoint("GET", _MOB + "/work/{work_ref}", "mob/wait_work", WorkResult),
    Endpoint("DELETE", _MOB + "/work/{work_ref}", "mob/cancel_work"),
    Endpoint("POST", _MOB + "/wire", "mob/wire"),
    Endpoint("POST", _MOB + "/unwire", "mob/unwire"),
    Endpoint("GET", _MOB + "/events", "mob/events"),
    Endpoint("GET", _MOB + "/routes", "host/route_installs"),
    Endpoint("POST", _MOB + "/lifecycle", "mob/lifecycle"),
    Endpoint("GET", _MOB, "mob/status"),
    Endpoint("GET", "/v1/mobs", "mob/list"),
    Endpoint("GET", "/v1/runs", "run/list"),
    Endpoint("POST", "/v1/runs", "run/start"),
    Endpoint("GET", _RUN, "run/get", RunReport),
    Endpoint("POST", _RUN + "/wait", "run/wait", RunReport),
    Endpoint("POST", _RUN + "/cancel", "run/cancel", RunReport),
    Endpoint("POST", _RUN + "/retry", "run/retry"),
    Endpoint("GET", "/v1/pack", "pack/info"),
    Endpoint("GET", "/v1/hosts", "host/list"),
)


def method_of(name: str) -> Method:
    method = find_method(name)
    assert method is not None
    return method


def handler_of(path: str) -> Callable[[Request], Awaitable[Response]]:
    methods = {e.verb: e.method for e in ENDPOINTS if e.path == path}

    async def handle(request: Request) -> Response:
        name, client = methods.get(request.method) or methods["GET"], client_of(request)
        params = request.path_params
        try:
            if request.method == "POST":
                params = msgspec.json.decode(await read_body(request) or "{}", type=Json) | params
            elif request.scope["query_string"]:
                params = _from_query(request, method_of(name))
        except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
            raise InputError(str(error), code="invalid_params") from None
        result = await client.call(client.rest, request.receive, name, params)
        return Response(encode(result), media_type=JSON)

    return handle


def _from_query(request: Request, method: Method) -> Json:
    client_of(request).rest.require_scope(method.scope)
    given: Json = {**request.query_params, **request.path_params}
    if given.pop("label", None) is not None:
        given["labels"] = dict(p.partition("=")[::2] for p in request.query_params.getlist("label"))
    params: Json = msgspec.to_builtins(msgspec.convert(given, method.params, strict=False))
    return params


def openapi(team: Team, mob_id: str) -> Json:
    shapes = [shape for e in ENDPOINTS for shape in (method_of(e.method).params, e.result)]
    schemas, components = msgspec.json.schema_components(
        shapes, ref_template="#/components/schemas/{name}"
    )
    paths: dict[str, Json] = {}
    for endpoint, params, result in zip(ENDPOINTS, schemas[::2], schemas[1::2], strict=True):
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


def _operation(endpoint: Endpoint, fields: Json, result: Json, mob_id: str) -> Json:
    method, in_path = method_of(endpoint.method), re.findall(r"{(\w+)}", endpoint.path)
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
