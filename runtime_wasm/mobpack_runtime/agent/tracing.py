"""Spans for model and tool calls, named by the OpenTelemetry GenAI conventions."""

from collections.abc import Awaitable

from mobpack_runtime.agent.service import TurnRequest
from mobpack_runtime.messages import ToolCall, ToolResult
from mobpack_runtime.ports import Tracer
from mobpack_runtime.providers.model import ModelReply, ModelRequest

_PROVIDER_NAMES = {"openai-responses": "openai", "gemini": "gcp.gemini"}


def _error_type(error: BaseException) -> str:
    return getattr(error, "code", type(error).__name__)


async def traced_model_call(
    tracer: Tracer, turn: TurnRequest, request: ModelRequest, call: Awaitable[ModelReply]
) -> ModelReply:
    provider, _, model = request.model.partition("/")
    model = model or provider
    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": _PROVIDER_NAMES.get(provider, provider),
        "gen_ai.request.model": model,
        "gen_ai.conversation.id": turn.session_id,
    }
    span = tracer.span(f"chat {model}", attributes, turn.span)
    try:
        reply = await call
    except BaseException as error:
        span.end(error=_error_type(error))
        raise
    span.end(
        {
            "gen_ai.usage.input_tokens": reply.usage.input_tokens,
            "gen_ai.usage.output_tokens": reply.usage.output_tokens,
            "gen_ai.usage.cache_read.input_tokens": reply.usage.cached_tokens,
            "gen_ai.response.finish_reasons": [reply.stop_reason],
        }
    )
    return reply


def tool_attributes(call: ToolCall) -> dict[str, str]:
    return {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": call.name,
        "gen_ai.tool.call.id": call.id,
    }


async def traced_tool_call(
    tracer: Tracer, turn: TurnRequest, call: ToolCall, running: Awaitable[ToolResult]
) -> ToolResult:
    attributes = tool_attributes(call) | {"gen_ai.tool.type": "function"}
    span = tracer.span(f"execute_tool {call.name}", attributes, turn.span)
    try:
        result = await running
    except BaseException as error:
        span.end(error=_error_type(error))
        raise
    span.end(error="tool_error" if result.is_error else None)
    return result
