"""Live control of one member: JSON-RPC over a WebSocket, with its events as notifications."""

import asyncio
from contextlib import suppress
from typing import Any

from starlette.websockets import WebSocket, WebSocketDisconnect

from mobpack.server.guard import client_of, refusal
from mobpack_runtime.errors import MobpackError
from mobpack_runtime.jsonrpc import answer_frame, no_such_method, notification_frame
from mobpack_runtime.limits.server import KEEP_ALIVE_SECONDS, SEND_SECONDS
from mobpack_runtime.state.feed import Subscription

_METHODS = ("live/attach", "live/steer", "live/interrupt", "mob/hard_cancel")
_TEXT_ONLY = 1003  # the close codes of RFC 6455
_GRANT_ENDED = (1008, "the grant has ended")


class _Attachment:
    def __init__(self, socket: WebSocket) -> None:
        self._socket = socket
        self._client = client_of(socket)
        self._member = socket.path_params

    async def serve(self) -> None:
        connection = self._client.rpc
        try:
            member = await connection.call("live/attach", self._member)
            subscription = await connection.runtime.subscribe(self._member["mob_id"])
        except MobpackError as error:
            return await self._socket.send_denial_response(refusal(error))
        with subscription, suppress(WebSocketDisconnect, TimeoutError):
            await self._socket.accept()
            await self._notify("live/attached", member)
            tasks = [
                asyncio.create_task(self._show(subscription)),
                asyncio.create_task(self._obey()),
                asyncio.create_task(self._outlast_grant()),
            ]
            try:
                ended, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            finally:
                for task in tasks:
                    task.cancel()
                await asyncio.gather(*tasks, return_exceptions=True)
            return await self._socket.close(*ended.pop().result())

    async def _show(self, subscription: Subscription) -> tuple[int, str]:
        identity = self._member["identity"]
        while (
            events := await subscription.next_batch(KEEP_ALIVE_SECONDS)
        ) or not subscription.closed:
            try:
                await self._client.refresh("live/attach")
            except MobpackError:
                return _GRANT_ENDED
            for event in events:
                kind = event["kind"]
                if identity in (kind.get("identity"), kind.get("agent_identity")):
                    await self._notify("live/event", event)
        return 1000, "the mob has closed"

    async def _outlast_grant(self) -> tuple[int, str]:
        await asyncio.shield(self._client.ended)
        return _GRANT_ENDED

    async def _obey(self) -> tuple[int, str]:
        while (message := await self._socket.receive())["type"] == "websocket.receive":
            if message.get("text") is None:
                return _TEXT_ONLY, "live control takes text only"
            if answer := await answer_frame(message["text"], self._call):
                await self._send(answer)
        raise WebSocketDisconnect

    async def _call(self, name: str, params: dict[str, Any]) -> object:
        self._client.count_request()
        await self._client.refresh("live/attach")
        if name not in _METHODS:
            raise no_such_method(name)
        return await self._client.rpc.call(name, {**params, **self._member})

    async def _notify(self, method: str, params: object) -> None:
        await self._send(notification_frame(method, params))

    async def _send(self, frame: bytes) -> None:
        async with asyncio.timeout(SEND_SECONDS):
            await self._socket.send_text(frame.decode())


async def attach(socket: WebSocket) -> None:
    await _Attachment(socket).serve()
