"""Tools, and what happens when a model calls one."""

import asyncio
from collections.abc import Awaitable, Callable, Collection
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec import Struct

from mobpack_runtime.errors import MobpackError, StoreError
from mobpack_runtime.messages import ToolCall, ToolResult
from mobpack_runtime.schemas import schema_errors
from mobpack_runtime.store.journal import encode
from mobpack_runtime.store.messages import CallPlace

if TYPE_CHECKING:
    from mobpack_runtime.files.calls import CallFiles, RunFiles


class ToolError(MobpackError):
    """Raise this in a tool to give the model an error that it can act on."""

    code = "tool_error"


class CallContext(Struct, frozen=True):
    """`key` names this one call, and is the same when the call is made again after a crash."""

    key: str
    mob_id: str
    identity: str
    permitted: Collection[str]  # the tools that the caller may run in this turn
    place: CallPlace | None = None  # where the call stands, if that is in the mob's own journal
    files: "CallFiles | None" = None  # for a tool that `uses_files`


class Tool(Struct, frozen=True):
    """`run` returns text, or any value that can be written as JSON.

    A call that was under way at a crash is made again only if the tool is `read_only` or
    `idempotent`. With `approval`, each call first waits for a person. A `journaled` tool has no
    effect but on the mob's journal, so its effect and its result share a commit. One that
    `delegates` only waits for another member or a person. With `arguments_type`, `run` gets that
    type instead of a dict. One that `uses_files` gets its run's files in `CallContext.files`.
    """

    name: str
    description: str
    input_schema: dict[str, Any]
    run: Callable[[Any, CallContext], Awaitable[object]]
    read_only: bool = False
    idempotent: bool = False
    approval: bool = False
    journaled: bool = False
    delegates: bool = False
    arguments_type: type[Any] | None = None
    uses_files: bool = False

    @property
    def may_repeat(self) -> bool:
        """Whether calling it a second time does no harm."""
        return self.read_only or self.idempotent


def files_for(tool: Tool, run_files: Callable[[], "RunFiles"] | None) -> "CallFiles | None":
    if not tool.uses_files or run_files is None:
        return None
    from mobpack_runtime.files.calls import CallFiles

    return CallFiles(run_files())


def failed(call: ToolCall, code: str, message: str) -> ToolResult:
    content = encode({"error": code, "message": message}).decode()
    return ToolResult(call.id, call.name, content, is_error=True)


def is_being_cancelled(error: BaseException) -> bool:
    """Code that awaits something cancelled raises the same error as code that is cancelled."""
    task = asyncio.current_task()
    return isinstance(error, asyncio.CancelledError) and task is not None and task.cancelling() > 0


def parse_arguments(tool: Tool, call: ToolCall) -> object:
    """Raises ToolError."""
    text = call.arguments.strip() or "{}"
    try:
        if tool.arguments_type is not None:
            return msgspec.json.decode(text, type=tool.arguments_type)
        arguments = msgspec.json.decode(text, type=dict[str, Any])
    except (msgspec.DecodeError, RecursionError) as error:
        raise ToolError(str(error), code="invalid_arguments") from None
    if problems := schema_errors(tool.input_schema, arguments):
        raise ToolError("; ".join(problems), code="invalid_arguments")
    return arguments


async def with_files_committed(
    result: ToolResult, call: ToolCall, context: CallContext
) -> ToolResult:
    """The caller records what this returns without awaiting anything first."""
    if context.files is not None and not result.is_error:
        try:
            await context.files.commit()
        except StoreError:
            raise
        except MobpackError as error:
            return failed(call, error.code, str(error))
    return result


async def run_tool(tool: Tool, call: ToolCall, context: CallContext) -> ToolResult:
    """Whatever goes wrong in the tool becomes a result for the model. Raises StoreError."""
    try:
        value = await tool.run(parse_arguments(tool, call), context)
        content = value if isinstance(value, str) else encode(value).decode()
        content.encode()  # the journal cannot hold a lone surrogate
    except StoreError:
        raise
    except MobpackError as error:
        return failed(call, error.code, str(error))
    except (Exception, asyncio.CancelledError) as error:
        if is_being_cancelled(error):
            raise
        return failed(call, "tool_error", repr(error))
    images = tuple(context.files.images) if context.files else ()
    return ToolResult(call.id, call.name, content, images=images)
