"""What the dialects share. A dialect only translates: its methods call the one table."""

import asyncio
import os
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import AsyncExitStack
from datetime import datetime
from typing import Any, ClassVar, Literal, TypeVar

import msgspec
from msgspec import Struct, structs

from mobpack.api.mobs import Host, Storage, open_runtime
from mobpack.compat.stdio import Peer
from mobpack_runtime.engine.hooks import Hooks
from mobpack_runtime.engine.open_mobs import NotGrantedError
from mobpack_runtime.engine.setup import MobOptions
from mobpack_runtime.errors import InputError, MobError, MobpackError, RefusedError
from mobpack_runtime.jsonrpc import Fault, answer_frame, no_such_method
from mobpack_runtime.rpc import Connection
from mobpack_runtime.tasks import BackgroundTasks

Json = dict[str, Any]
Handler = Callable[[Any, "Given"], Awaitable[object]]
T = TypeVar("T")
H = TypeVar("H", bound=Handler)


class Given(dict[str, Any]):
    """A client's parameters. Null is absent, and the table checks the types."""

    def __init__(self, params: object) -> None:
        super().__init__((k, v) for k, v in parse(params, Json).items() if v is not None)

    def __missing__(self, name: str) -> Any:
        raise InputError(f"`{name}` is missing", code="invalid_params")

    def typed(self, name: str, shape: type[T], default: T | None = None) -> T:
        return parse(self[name] if default is None else self.get(name, default), shape, name)

    def seconds(self) -> float | None:
        return self.typed("timeout_ms", int) / 1000 if "timeout_ms" in self else None

    def refuse(self, *names: str) -> None:
        """Raises InputError if the client set one of these, since ignoring it would mislead."""
        if asked := [name for name in names if self.get(name)]:
            raise InputError(f"mobpack does not support {', '.join(asked)}", code="unsupported")


def parse(value: object, shape: type[T], name: str = "params") -> T:
    try:
        return msgspec.convert(value, shape)
    except msgspec.ValidationError as error:
        raise InputError(f"{name}: {error}", code="invalid_params") from None


def present(**fields: object) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


def milliseconds(timestamp: str) -> int:
    return round(datetime.fromisoformat(timestamp).timestamp() * 1000)


class _Text(Struct, tag="text"):
    text: str


class _Image(Struct, tag="image"):
    media_type: str
    data: str
    source: Literal["inline"] = "inline"


def text_of(content: object) -> str | None:
    """For a field in which the table takes no image."""
    if content is None or isinstance(content, str):
        return content
    return "\n".join(block.text for block in parse(content, list[_Text], "content"))


def handles(methods: dict[str, Handler], *names: str) -> Callable[[H], H]:
    def register(handler: H) -> H:
        methods.update(dict.fromkeys(names, handler))
        return handler

    return register


class Dialect(ABC):
    methods: ClassVar[dict[str, Handler]]

    def __init__(self, peer: Peer) -> None:
        self.peer = peer
        self.connection: Connection | None = None
        self.resources = AsyncExitStack()
        self._chores = BackgroundTasks()

    async def connect(self, storage: Storage, hooks: Hooks, options: MobOptions) -> Connection:
        allowed = os.environ.get("MOBPACK_ALLOW", "").split()
        model = os.environ.get("MOBPACK_MODEL", "").strip()  # a Windows file leaves a CR
        options = structs.replace(options, model=model or None)
        host = Host(storage=storage, hooks=hooks, options=options, allow=allowed)
        runtime = await self.resources.enter_async_context(open_runtime(host))
        self.connection = Connection(runtime, None)
        self.connection.definition_powers = allowed
        return self.connection

    async def close(self) -> None:
        await self._chores.cancel()
        await self.resources.aclose()
        self.connection = None

    def in_background(self, chore: Coroutine[Any, Any, T]) -> "asyncio.Task[T]":
        return self._chores.start(chore)

    async def call(self, method: str, /, **params: object) -> Any:
        """A method of the table, with its result as plain data. Raises MobpackError."""
        if self.connection is None:
            raise MobError("the gateway is not initialised, or has shut down", code="not_running")
        try:
            return msgspec.to_builtins(await self.connection.call(method, present(**params)))
        except NotGrantedError as error:  # it names --allow, which a gateway does not have
            raise RefusedError(
                f"the stored mob needs powers that are not allowed now: {', '.join(error.powers)}. "
                "If you accept that, add them to MOBPACK_ALLOW",
                code=error.code,
            ) from None

    async def run_in(self, mob_id: object, run_id: object) -> Json | None:
        """The run's report, or None if that mob has no such run."""
        try:
            report: Json = await self.call("run/get", run_id=run_id)
        except InputError as error:
            if error.code == "run_not_found":
                return None
            raise
        if report["status"] in ("interrupted", "parked"):
            report["status"] = "running"
        return report if report["mob_id"] == mob_id else None

    @abstractmethod
    def fault(self, error: MobpackError) -> Fault:
        """The error's number and data, as this dialect's client expects them."""

    async def dispatch(self, name: str, params: Json) -> object:
        if name not in self.methods:
            raise no_such_method(name)
        return await self.methods[name](self, Given(params))

    async def answer(self, frame: bytes) -> bytes:
        return await answer_frame(frame, self.dispatch, self.fault)


def content_of(value: object) -> object:
    """Text, or blocks as the table takes them."""
    if isinstance(value, str):
        return value
    return [
        {"type": "text", "text": block.text}
        if isinstance(block, _Text)
        else {"type": "image", "media_type": block.media_type, "data": block.data}
        for block in parse(value, list[_Text | _Image], "content")
    ]


def status_of(status: Json) -> Json:
    """The result of `member/status`, as both dialects give it."""
    member = status["member"]
    return present(
        status=member["state"],
        tokens_used=member["tokens_used"],
        is_final=member["state"] == "broken",
        output_preview=status["output_preview"],
        error=status["error"],
    )
