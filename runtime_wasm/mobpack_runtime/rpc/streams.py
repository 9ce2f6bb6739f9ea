"""The methods that follow a mob's events as they happen."""

from mobpack_runtime.errors import InputError, MobpackError
from mobpack_runtime.limits.runs import STREAM_WAIT_SECONDS
from mobpack_runtime.rpc.connection import Connection
from mobpack_runtime.rpc.params import Index, OfMob
from mobpack_runtime.rpc.table import RPC_ONLY, Done, Params, Result, method
from mobpack_runtime.state.feed import PublicEvent


class OpenStream(OfMob, frozen=True):
    after: Index | None = None


class OfStream(Params, frozen=True):
    stream_id: str


class StreamOpened(Result):
    stream_id: str


class EventBatch(Result):
    events: list[PublicEvent]
    ended: bool


@method("stream/open", "subscribe_events", RPC_ONLY, guests=True)
async def stream_open(c: Connection, p: OpenStream) -> StreamOpened:
    """Subscribe to a mob's events, from a cursor or from now."""
    return StreamOpened(await open_stream(c, p.mob_id, p.after))


async def open_stream(c: Connection, mob_id: str, after: int | None) -> str:
    stream = await c.runtime.subscribe(mob_id, after)
    try:
        c.check_stream_room()  # only here, as other streams may have opened meanwhile
    except MobpackError:
        stream.close()
        raise
    return c.add_stream(stream)


@method("stream/next", "subscribe_events", RPC_ONLY, waits=True, guests=True)
async def stream_next(c: Connection, p: OfStream) -> EventBatch:
    """Wait for the next batch. It may be empty. The client asks, so it sets its own pace."""
    stream = c.streams.get(p.stream_id)
    if stream is None:
        raise InputError("there is no such stream", code="stream_not_found")
    batch = await stream.next_batch(STREAM_WAIT_SECONDS)
    if stream.failure is not None and not batch:
        raise stream.failure
    return EventBatch(events=batch, ended=stream.closed and (not batch))


@method("stream/close", "subscribe_events", RPC_ONLY, guests=True)
async def stream_close(c: Connection, p: OfStream) -> Done:
    """End a stream."""
    if stream := c.streams.pop(p.stream_id, None):
        stream.close()
    return Done()
