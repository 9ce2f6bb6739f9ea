"""The HTTP routes of a served pack."""

from collections.abc import Collection
from functools import partial

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route, WebSocketRoute
from starlette.types import ASGIApp

from mobpack.server import live, rest
from mobpack.server.callers import Clients
from mobpack.server.completions.routes import completion_routes
from mobpack.server.console import Console
from mobpack.server.events import EventStream, event_texts
from mobpack.server.files import file_routes
from mobpack.server.guard import JSON, Guard, client_of, read_body, refusal
from mobpack.server.service import Service
from mobpack_runtime.errors import InputError, MobpackError
from mobpack_runtime.jsonrpc import answer_frame
from mobpack_runtime.state.ids import new_id
from mobpack_runtime.store.journal import encode


def make_app(
    service: Service, clients: Clients, console: Console, hosts: Collection[str]
) -> ASGIApp:
    # By which an open console learns that the pack or its settings may have changed.
    this_start = {"Mobpack-Start": new_id()}

    async def rpc(request: Request) -> Response:
        client = client_of(request)
        call = partial(client.call, client.rpc, request.receive)
        answer = await answer_frame(await read_body(request), call)
        if not answer:
            return Response(status_code=204)
        return Response(answer, headers=this_start, media_type=JSON)

    async def stream(request: Request) -> Response:
        client = client_of(request)
        mob_id = request.path_params["mob_id"]
        given = request.headers.get("last-event-id") or request.query_params.get("after")
        if given is not None and not (given.isdecimal() and len(given) < 16):
            raise InputError("a cursor is a whole number", code="invalid_params")
        after = None if given is None else int(given)
        # An empty page, for its checks of authority and of the cursor.
        await client.rest.call("mob/events", {"mob_id": mob_id, "after": after or 0, "limit": 0})
        return EventStream(event_texts(service.runtime, mob_id, after), client)

    async def health(_: Request) -> Response:
        status = "ok" if service.is_open else "unavailable"
        if service.draining:
            status = "draining"
        return Response(encode({"status": status}), 200 if status == "ok" else 503, media_type=JSON)

    async def document(_: Request) -> Response:
        return Response(encode(rest.openapi(service.team, service.mob_id)), media_type=JSON)

    routes = [
        Route("/rpc", rpc, methods=["POST"]),
        Route(rest.STREAM_PATH, stream),
        WebSocketRoute(rest.LIVE_PATH, live.attach),
        *file_routes(service),
        *completion_routes(service),
        Route("/openapi.json", document),
        Route("/health", health),
        Route("/", console.serve),
        Route("/console/{name:path}", console.serve),
    ]
    app = Starlette(
        routes=routes, exception_handlers={MobpackError: _refuse, HTTPException: _refuse}
    )
    app.router.redirect_slashes = False
    app.router.default = rest.serve
    return Guard(app, clients, hosts)


async def _refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, MobpackError):
        return refusal(error, request.scope["path"])
    assert isinstance(error, HTTPException)
    code = "not_found" if error.status_code == 404 else "method_not_allowed"
    response = refusal(InputError(f"{error.detail}; see /openapi.json", code=code))
    response.headers.update(error.headers or {})
    return response
