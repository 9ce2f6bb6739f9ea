"""The model that a site holds. The page runs llama.cpp, and `engine.js` carries the calls to it."""

from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import aclosing, asynccontextmanager

import msgspec
from msgspec import Struct

from mobpack_runtime.browser.page_calls import PageCalls
from mobpack_runtime.errors import ModelError
from mobpack_runtime.providers.failures import failure_from
from mobpack_runtime.providers.llama_cpp import LlamaClient, for_local_model
from mobpack_runtime.providers.model import ModelReply, ModelRequest, OnDelta
from mobpack_runtime.team.definition.types import ProviderParams

_NAME_IN_ERRORS = "http://this-page"  # no request is made
_BAD_REQUEST = 400


class _Fault(Struct):
    code: str
    message: str


class _Part(Struct):
    """A chunk of a reply has neither field."""

    refusal: str | None = None  # of one request
    fault: _Fault | None = None  # of the engine or its weights


class ModelInPage:
    def __init__(self, page: PageCalls) -> None:
        self._page = page
        self._client = LlamaClient(_EngineAsHttp(page), _NAME_IN_ERRORS, key="")

    def check(self, model: str, params: ProviderParams | None = None) -> None:
        self._client.check(params)

    async def start(self) -> None:
        """Download and load the weights, unless that is done. Raises ModelError."""
        async with aclosing(_ask_engine(self._page, b"null")) as signs_of_life:
            async for _ in signs_of_life:
                pass

    async def complete(self, request: ModelRequest, on_delta: OnDelta) -> ModelReply:
        return await self._client.complete(for_local_model(request), on_delta)


async def _ask_engine(page: PageCalls, body: bytes) -> AsyncGenerator[bytes, None]:
    """The reply as a server would stream it. Raises ModelError."""
    async with aclosing(page.parts("engine", body, ModelError)) as parts:
        async for text in parts:
            part = msgspec.json.decode(text, type=_Part | None)
            if part is None:  # the weights are on their way
                yield b":\n\n"
            elif part.fault is not None:
                raise ModelError(part.fault.message, code=part.fault.code)
            elif part.refusal is not None:
                error = {"code": _BAD_REQUEST, "message": part.refusal}
                raise failure_from(msgspec.json.encode(error))
            else:
                yield f"data: {text}\n\n".encode()
    yield b"data: [DONE]\n\n"


class _Response:
    status = 200

    def __init__(self, chunks: AsyncIterator[bytes]) -> None:
        self._chunks = chunks

    def header(self, name: str) -> str | None:
        return None

    def chunks(self) -> AsyncIterator[bytes]:
        return self._chunks


class _EngineAsHttp:
    def __init__(self, page: PageCalls) -> None:
        self._page = page

    @asynccontextmanager
    async def post(
        self, url: str, headers: Mapping[str, str], body: bytes
    ) -> AsyncIterator[_Response]:
        async with aclosing(_ask_engine(self._page, body)) as chunks:
            yield _Response(chunks)

    async def close(self) -> None:
        """The engine ends with the runtime's worker."""
