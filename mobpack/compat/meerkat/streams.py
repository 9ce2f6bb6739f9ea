"""Agent events, pushed to the client as notifications."""

import uuid

from mobpack.compat.agent_events import AgentStream
from mobpack.compat.dialect import (
    Given,
    Handler,
    Json,
    handles,
)
from mobpack.compat.meerkat import shapes
from mobpack.compat.meerkat.gateway import Gateway
from mobpack_runtime.errors import MobpackError

METHODS: dict[str, Handler] = {}


@handles(METHODS, "mob/stream_open")
async def stream_open(gateway: Gateway, given: Given) -> object:
    stream = AgentStream(gateway, given.get("agent_identity"), shapes.session_uuid)
    await stream.open(given["mob_id"])
    gateway.streams[stream.id] = stream
    gateway.in_background(
        _push(gateway, stream, given["mob_id"], attributed="agent_identity" not in given)
    )
    return {"stream_id": stream.id, "opened": True}


@handles(METHODS, "mob/stream_close")
async def stream_close(gateway: Gateway, given: Given) -> object:
    if stream := gateway.streams.pop(given.typed("stream_id", str), None):
        await gateway.peer.notify(
            "mob/stream_end", {"stream_id": stream.id, "outcome": "explicit_close"}
        )
        await stream.close()
    return {"closed": True}


async def _push(gateway: Gateway, stream: AgentStream, mob_id: str, *, attributed: bool) -> None:
    sequence = 0
    ending: Json = {"outcome": "remote_end"}
    try:
        async for batch in stream.batches():
            for speaker, at, payload in batch:
                if stream.id not in gateway.streams:
                    return
                sequence += 1
                event: Json = {
                    "event_id": str(uuid.uuid4()),
                    "source": {"type": "session", "session_id": speaker.session_id},
                    "seq": sequence,
                    "timestamp_ms": at,
                    "mob_id": mob_id,
                    "payload": payload,
                }
                if attributed:
                    source = {"identity": speaker.identity, "generation": speaker.generation}
                    event = {"source": source, "role": speaker.role, "envelope": event}
                notice = {"stream_id": stream.id, "sequence": sequence, "event": event}
                await gateway.peer.notify("mob/stream_event", notice)
    except MobpackError as error:
        failure = {"code": error.code, "message": str(error)}
        ending = {"outcome": "terminal_error", "error": failure}
    if gateway.streams.pop(stream.id, None):
        await stream.close()
        await gateway.peer.notify("mob/stream_end", {"stream_id": stream.id, **ending})
