"""The offline stand-in, for trying a team's wiring. It calls no tool and spends no token."""

import msgspec

from mobpack_runtime.messages import Message, Text, Usage
from mobpack_runtime.providers.model import ModelReply, ModelRequest, OnDelta

NOTICE = "[rehearsal: no model ran]"
_QUOTED_CHARS = 160


def rehearse(request: ModelRequest, on_delta: OnDelta) -> ModelReply:
    """Raises ModelError for a schema that no reasonable value fits."""
    if request.output_schema is not None:
        from mobpack_runtime.offline.schema_samples import example_json

        text = example_json(msgspec.json.encode(request.output_schema), NOTICE)
    else:
        asked = request.messages[-1].text if request.messages else ""
        quote = " ".join(asked[:_QUOTED_CHARS].split())
        if len(asked) > _QUOTED_CHARS:
            quote += "..."
        name = request.role if request.member.startswith("__") else request.member
        text = f"{NOTICE} {name or 'The member'} was asked: {quote}"
    on_delta("text", text)
    return ModelReply(Message("assistant", (Text(text),)), Usage(cost_usd=0.0), "end_turn")
