"""One MCP server: connected on first use, and again whenever it has died."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager
from functools import cached_property
from typing import Any

from mobpack_runtime.agent.tools import ToolError
from mobpack_runtime.countdown import Countdown, time_limit
from mobpack_runtime.errors import MobError, MobpackError
from mobpack_runtime.limits import tools as limits
from mobpack_runtime.team.definition.types import McpServer
from mobpack_runtime.tools.mcp.secrets import Secrets, filled, secrets_of

# From a method (`ping`, `tools/list` or `tools/call`) and its parameters to the result, as JSON.
# It raises Refusal if the server answers with an error. Anything else means that it did not answer.
Request = Callable[[str, dict[str, Any]], Awaitable[Any]]
Connect = Callable[[McpServer], AbstractAsyncContextManager[Request]]

_METHOD_NOT_FOUND = -32601


class Refusal(Exception):
    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code


class Server:
    """No error from here holds a secret."""

    def __init__(self, spec: McpServer, connect: Connect, secrets: Mapping[str, str]) -> None:
        self.name = spec.name
        self._spec = spec
        self._available = secrets
        self._connect = connect
        self._patience = min(
            spec.connect_timeout_secs or limits.MCP_CONNECT_SECONDS, limits.MAX_MCP_CONNECT_SECONDS
        )
        self._holder: asyncio.Task[None] | None = None
        self._request: Request | None = None
        self._checking = asyncio.Lock()
        self._under_way = 0
        self.is_stopped = False

    @cached_property
    def secrets(self) -> Secrets:
        """Raises InputError. Only the machine that uses the server needs to have them."""
        return secrets_of(self._spec, self._available)

    async def request(self, method: str, params: dict[str, Any]) -> Any:
        """It is sent at most once. Raises MobpackError."""
        async with self._checking:
            request = self._request
            if request is None or not (self._under_way or await self._is_alive(request)):
                await self._disconnect()
                request = await self._open()
                self._request = request
        self._under_way += 1
        try:
            async with time_limit(limits.MCP_CALL_SECONDS):
                return await request(method, params)
        except Refusal as error:
            raise ToolError(self._explain("refused", error), code="mcp_error") from None
        except Exception as error:
            problem = "did not answer, so the call may or may not have taken effect"
            raise ToolError(self._explain(problem, error), code="outcome_unknown") from None
        finally:
            self._under_way -= 1

    async def stop(self) -> None:
        self.is_stopped = True
        await self._disconnect()

    async def _is_alive(self, request: Request) -> bool:
        """Asked first, since a call that finds the server dead cannot safely be sent again."""
        try:
            async with time_limit(limits.MCP_PING_SECONDS):
                await request("ping", {})
        except Refusal as error:  # over HTTP, any other may come from a restarted server
            return error.code == _METHOD_NOT_FOUND or self._spec.url is None
        except Exception:
            return False
        return True

    async def _disconnect(self) -> None:
        self._request = None
        holder = self._holder
        while holder is not None and not holder.done():
            if not holder.cancelling():  # a second cancel would cut its clean-up short
                holder.cancel()
            await asyncio.wait([holder], timeout=limits.MCP_CANCEL_SECONDS)

    async def _open(self) -> Request:
        if self.is_stopped:
            raise MobError("the mob has stopped", code="mob_closed")
        opened: asyncio.Future[Request | Exception] = asyncio.get_running_loop().create_future()
        connection = self._connect(filled(self._spec, self.secrets))
        self._holder = asyncio.create_task(self._hold(connection, opened))
        either: list[asyncio.Future[Any]] = [opened, self._holder]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        outcome = opened.result() if opened.done() else Exception("the mob has stopped")
        if isinstance(outcome, Exception):
            raise MobpackError(self._explain("is not available", outcome), code="mcp_unavailable")
        return outcome

    async def _hold(
        self,
        connection: AbstractAsyncContextManager[Request],
        opened: "asyncio.Future[Request | Exception]",
    ) -> None:
        """A connection must be left by the task that entered it, and outlasts any one turn."""
        try:
            async with asyncio.timeout(None) as scope:
                connecting = Countdown(self._patience, lambda: scope.reschedule(0))
                try:
                    async with connection as request:
                        connecting.cancel()
                        opened.set_result(request)
                        await asyncio.Event().wait()
                finally:
                    connecting.cancel()
        except Exception as error:
            if not opened.done():
                opened.set_result(error)
        finally:
            self._request = None

    def _explain(self, what: str, error: BaseException) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        reason = "it took too long" if isinstance(error, TimeoutError) else str(error)
        reason = reason.partition("[type=")[0]  # pydantic goes on to quote a part of its input
        reason = self.secrets.hide(reason or type(error).__name__)[-limits.MCP_ERROR_CHARS :]
        return f"the MCP server '{self.name}' {what}: {reason}"
