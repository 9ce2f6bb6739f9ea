"""One model's engine: started at the first call, and again after a crash."""

import asyncio
import re
import secrets
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

from msgspec import Struct

from mobpack.local import engine_process
from mobpack.local.children import Child, running_child
from mobpack.local.downloading import download
from mobpack.local.engine_process import EngineOrder
from mobpack.local.names import HubFile
from mobpack.local.settings import EngineSettings
from mobpack.platform.folder_use import FolderUse
from mobpack_runtime.errors import ModelError
from mobpack_runtime.ports import Http, HttpResponse
from mobpack_runtime.providers.llama_cpp import LlamaClient
from mobpack_runtime.providers.model import ModelReply, ModelRequest, OnDelta

_LOAD_SECONDS = 600.0
_LOGGED_ERROR = re.compile(r"[\d.]+ E [^:]*: (.+)")


def chat_client(http: Http, address: str, key: str) -> LlamaClient:
    return LlamaClient(_WithoutOutages(http), address, key)


class _Started(Struct, frozen=True):
    client: LlamaClient
    ended: "asyncio.Task[int]"


class Engine:
    def __init__(self, weights: HubFile | Path, settings: EngineSettings, http: Http) -> None:
        self._weights = weights
        self._settings = settings
        self._http = http
        self._starting = asyncio.Lock()
        self._started: _Started | None = None
        self._held = AsyncExitStack()

    async def complete(self, request: ModelRequest, on_delta: OnDelta) -> ModelReply:
        """Raises ModelError or InputError."""
        async with self._starting:
            if self._started is None or self._started.ended.done():
                await self.close()
                self._started = await self._start()
            started = self._started
        call = asyncio.create_task(started.client.complete(request, on_delta))
        try:
            # A dead engine's port is anyone's, so the call must not try it again.
            await asyncio.wait([call, started.ended], return_when=asyncio.FIRST_COMPLETED)
            if call.done():
                return call.result()
            raise ModelError(
                f"llama.cpp stopped with exit status {started.ended.result()} while it ran "
                f"{self._weights}; if memory ran out, lower MOBPACK_LOCAL_CONTEXT",
                code="provider_error",
            )
        finally:
            call.cancel()
            await asyncio.wait([call])

    async def close(self) -> None:
        self._started = None
        await self._held.aclose()

    async def _start(self) -> _Started:
        async with AsyncExitStack() as stack:
            path = self._weights
            if isinstance(path, HubFile):
                stack.callback(FolderUse.creating(path.path.parent).close)
                path = await download(path)
            order = EngineOrder(
                weights=str(path),
                key=secrets.token_urlsafe(32),
                context_tokens=self._settings.context_tokens,
                threads=self._settings.threads,
            )
            child = await stack.enter_async_context(
                running_child(engine_process.__name__, order, variables={})
            )
            client = chat_client(self._http, await _address_of(child, path), order.key)
            self._held = stack.pop_all()
        return _Started(client, ended=asyncio.create_task(child.process.wait()))


async def _address_of(child: Child, path: Path) -> str:
    try:
        async with asyncio.timeout(_LOAD_SECONDS):
            address = await child.next_report(str)
    except TimeoutError:
        raise ModelError(
            f"llama.cpp did not load {path} within {_LOAD_SECONDS:g} s", code="model_timeout"
        ) from None
    if address is None:
        lines = child.last_lines()
        errors = (found[1] for line in lines if (found := _LOGGED_ERROR.fullmatch(line)))
        cause = next(errors, lines[-1])  # each later error follows from the first
        raise ModelError(f"llama.cpp cannot load {path}: {cause}", code="provider_error")
    return address


class _WithoutOutages:
    """llama.cpp answers 500 to a request that it cannot take, and waiting does not cure that."""

    def __init__(self, http: Http) -> None:
        self._http = http

    @asynccontextmanager
    async def post(
        self, url: str, headers: Mapping[str, str], body: bytes
    ) -> AsyncIterator[HttpResponse]:
        # It hangs up after a stream without saying so, just as the next call in line is sent.
        async with self._http.post(url, {**headers, "connection": "close"}, body) as response:
            yield _FinalResponse(response)

    async def close(self) -> None:
        await self._http.close()


class _FinalResponse:
    def __init__(self, response: HttpResponse) -> None:
        self._response = response
        self.status = response.status

    def header(self, name: str) -> str | None:
        return "false" if name == "x-should-retry" else self._response.header(name)

    def chunks(self) -> AsyncIterator[bytes]:
        return self._response.chunks()
