"""`/v1/chat/completions` and `/v1/models`, with replies and errors in that API's shapes."""

import asyncio
import time
from contextlib import closing, suppress
from functools import partial
from typing import Any

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from mobpack.server.callers import Client, departure
from mobpack.server.completions.exchange import Exchange, Reply
from mobpack.server.completions.preview import Preview
from mobpack.server.completions.requests import ChatRequest, Json, flow_of, models_of, read_request
from mobpack.server.events import STREAM_HEADERS
from mobpack.server.guard import JSON, chat_error, client_of, read_body, refusal
from mobpack.server.service import DrainingError, Service
from mobpack_runtime.errors import MobpackError
from mobpack_runtime.limits.server import KEEP_ALIVE_SECONDS
from mobpack_runtime.state.feed import Subscription
from mobpack_runtime.store.journal import encode


def completion_routes(service: Service) -> list[Route]:
    started_at = int(time.time())

    def described(name: str) -> Json:
        return {"id": name, "object": "model", "created": started_at, "owned_by": "mobpack"}

    async def models(request: Request) -> Response:
        await client_of(request).refresh("run/start")
        if (name := request.path_params.get("model")) is not None:
            flow_of(service.team, name)
            return Response(encode(described(name)), media_type=JSON)
        listed = [described(name) for name in models_of(service.team)]
        return Response(encode({"object": "list", "data": listed}), media_type=JSON)

    return [
        Route("/v1/chat/completions", partial(_complete, service), methods=["POST"]),
        Route("/v1/models", models),
        Route("/v1/models/{model:path}", models),
    ]


async def _complete(service: Service, request: Request) -> Response:
    client = client_of(request)
    await client.refresh("run/start")
    return Completion(service, client, read_request(await read_body(request)))


class Completion(Response):
    """Ends with its reply, its reader, its grant or the server."""

    def __init__(self, service: Service, client: Client, request: ChatRequest) -> None:
        self._service = service
        self._client = client
        self._request = request
        self._exchange = Exchange(client, request)
        self._created = int(time.time())

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._send = send
        with closing(self._exchange):
            try:
                await self._exchange.begin()
                if self._request.stream:
                    await self._stream(receive)
                elif reply := await self._reply(receive):
                    whole = Response(encode(self._whole(reply)), media_type=JSON)
                    await whole(scope, receive, send)
            except MobpackError as error:
                response = refusal(error, scope["path"])
                if self._exchange.run_id:  # asking again would pay for all of it again
                    response.headers["x-should-retry"] = "false"
                await response(scope, receive, send)

    async def _reply(self, receive: Receive) -> Reply | None:
        """None if the reader has gone. Raises MobpackError."""
        replying = asyncio.create_task(self._exchange.reply())
        leaving = asyncio.create_task(departure(receive))
        ends: list[asyncio.Future[Any]] = [self._service.stopped, self._client.ended]
        try:
            await asyncio.wait([replying, leaving, *ends], return_when=asyncio.FIRST_COMPLETED)
            if replying.done() and not self._client.ended.done():
                return replying.result()
            if self._service.stopped.done():
                raise DrainingError
            await self._exchange.abandon()
            self._client.require_in_force()
            return None
        finally:
            replying.cancel()
            leaving.cancel()

    async def _stream(self, receive: Receive) -> None:
        exchange = self._exchange
        await self._send({"type": "http.response.start", "status": 200, "headers": STREAM_HEADERS})
        await self._send_chunk({"role": "assistant", "content": ""})
        preview = Preview(exchange.team, exchange.flow)
        over = asyncio.Event()
        showing = asyncio.create_task(self._show(exchange.events, preview, over))
        try:
            try:
                reply = await self._reply(receive)
            finally:
                over.set()
                exchange.close()
                await showing  # not cancelled, or the preview could count what was not sent
            if reply is None:
                return
            await self._finish(reply, preview.rest_of(reply.text))
        except MobpackError as error:
            await self._send_data(encode(chat_error(error)))
        await self._send({"type": "http.response.body"})

    async def _show(
        self, events: Subscription | None, preview: Preview, over: asyncio.Event
    ) -> None:
        """Send what is sure of the reply, and keep a quiet connection from being dropped."""
        sent_at = time.monotonic()
        while not over.is_set():
            text = ""
            if events is not None and not events.closed:
                with suppress(MobpackError):  # the reply says what went wrong
                    batch = await events.next_batch(KEEP_ALIVE_SECONDS)
                    text = "".join(map(preview.text_in, batch))
            else:
                with suppress(TimeoutError):
                    await asyncio.wait_for(over.wait(), KEEP_ALIVE_SECONDS)
            if text:
                await self._send_chunk({"content": text})
            elif time.monotonic() - sent_at >= KEEP_ALIVE_SECONDS:
                await self._send_body(b": working\n\n")
            else:
                continue
            sent_at = time.monotonic()

    async def _finish(self, reply: Reply, rest: str) -> None:
        if rest:
            await self._send_chunk({"content": rest})
        await self._send_chunk({}, finish_reason="stop", mobpack=_about_run(reply))
        options = self._request.stream_options
        if options is not None and options.include_usage:
            last = self._head("chat.completion.chunk") | {"choices": [], "usage": _usage(reply)}
            await self._send_data(encode(last))
        await self._send_data(b"[DONE]")

    async def _send_chunk(
        self, delta: Json, finish_reason: str | None = None, **more: Json
    ) -> None:
        choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
        chunk = self._head("chat.completion.chunk") | {"choices": [choice], **more}
        await self._send_data(encode(chunk))

    async def _send_data(self, data: bytes) -> None:
        await self._send_body(b"data: %s\n\n" % data)

    async def _send_body(self, body: bytes) -> None:
        await self._send({"type": "http.response.body", "body": body, "more_body": True})

    def _head(self, kind: str) -> Json:
        return {
            "id": f"chatcmpl-{self._exchange.run_id}",
            "object": kind,
            "created": self._created,
            "model": self._request.model,
        }

    def _whole(self, reply: Reply) -> Json:
        message = {"role": "assistant", "content": reply.text, "refusal": None}
        choice = {"index": 0, "message": message, "finish_reason": "stop", "logprobs": None}
        about = {"choices": [choice], "usage": _usage(reply), "mobpack": _about_run(reply)}
        return self._head("chat.completion") | about


def _usage(reply: Reply) -> Json:
    return {
        "prompt_tokens": reply.input_tokens,
        "completion_tokens": reply.output_tokens,
        "total_tokens": reply.input_tokens + reply.output_tokens,
    }


def _about_run(reply: Reply) -> Json:
    report = reply.report
    return {"run_id": report.run_id, "files": report.files, "warnings": report.warnings}
