"""A session's events, and the state that they fold to."""

from collections.abc import Awaitable, Callable

import msgspec
from msgspec import Struct

from mobpack_runtime.agent.service import TurnStatus
from mobpack_runtime.messages import Image, Message, Text
from mobpack_runtime.store.journal import Journal, Stream, decode, encode, read_rows
from mobpack_runtime.store.messages import MessageLog
from mobpack_runtime.team.definition.types import ProviderParams


class SessionState(Struct, gc=False):
    identity: str = ""
    role: str = ""
    model: str = ""
    params: ProviderParams | None = None
    context: list[int] = []  # the messages that the model sees
    turn_starts: list[int] = []  # positions in `context`
    tokens: int = 0  # the size of the context at the last reply
    turns_since_compaction: int | None = None
    replies_since_compaction: int = 0
    # The turn under way.
    turn: str | None = None
    last_word: int = 0
    repairs: int = 0
    asking: int = 0  # the reply whose tool calls lack results
    answers: list[int] = []  # a result for each of those calls, or 0
    started: list[int] = []  # those of them whose outside effect may have begun
    ended: "TurnEnded | None" = None
    model_is_chosen: bool = False


class _Event(Struct, array_like=True, frozen=True, gc=False):
    def apply(self, state: SessionState) -> None:
        """Change the state as this event says."""


class Opened(_Event, tag="opened", frozen=True):
    identity: str
    role: str
    model: str
    params: ProviderParams | None = None
    model_is_chosen: bool = False

    def apply(self, state: SessionState) -> None:
        state.identity = self.identity
        state.role = self.role
        state.model = self.model
        state.params = self.params
        state.model_is_chosen = self.model_is_chosen


class TurnBegan(_Event, tag="began", frozen=True):
    turn: str

    def apply(self, state: SessionState) -> None:
        state.turn, state.last_word, state.repairs = self.turn, 0, 0
        state.turn_starts.append(len(state.context))
        if state.turns_since_compaction is not None:
            state.turns_since_compaction += 1


class Heard(_Event, tag="heard", frozen=True):
    message: int
    repair: bool = False

    def apply(self, state: SessionState) -> None:
        state.context.append(self.message)
        state.repairs += self.repair


class Replied(_Event, tag="replied", frozen=True):
    message: int
    tokens: int
    has_text: bool
    calls: int = 0

    def apply(self, state: SessionState) -> None:
        state.context.append(self.message)
        state.tokens = self.tokens
        state.replies_since_compaction += 1
        if self.has_text:
            state.last_word = self.message
        if self.calls:
            state.asking, state.answers, state.started = self.message, [0] * self.calls, []


class ToolStarted(_Event, tag="tool", frozen=True):
    position: int

    def apply(self, state: SessionState) -> None:
        state.started.append(self.position)


class ToolAnswered(_Event, tag="answered", frozen=True):
    position: int
    message: int

    def apply(self, state: SessionState) -> None:
        state.answers[self.position] = self.message
        # Results enter the context together and in the calls' order, however they finished.
        if all(state.answers):
            state.context += state.answers
            state.asking = 0


class TurnEnded(_Event, tag="ended", frozen=True):
    turn: str
    reply: int
    status: TurnStatus = "completed"
    error: str = ""

    def apply(self, state: SessionState) -> None:
        state.turn, state.ended = None, self


class Compacted(_Event, tag="compacted", frozen=True):
    summary: int
    cut: int

    def apply(self, state: SessionState) -> None:
        state.context[: self.cut] = [self.summary]
        state.turn_starts = [p - self.cut + 1 for p in state.turn_starts if p >= self.cut]
        state.tokens = state.turns_since_compaction = state.replies_since_compaction = 0


SessionEvent = (
    Opened | TurnBegan | Heard | Replied | ToolStarted | ToolAnswered | TurnEnded | Compacted
)
ReadImage = Callable[[Image], Awaitable[Image | Text]]

_EVENTS = msgspec.json.Decoder(list[SessionEvent])
_SNAPSHOT = msgspec.json.Decoder(tuple[int, SessionState])


class Session:
    __slots__ = ("_context", "_journal", "messages", "state", "stream")

    def __init__(self, journal: Journal, messages: MessageLog, name: str) -> None:
        self._journal = journal
        self.messages = messages
        self.stream: Stream[SessionEvent] = Stream(journal, name, 0)
        self.state = SessionState()
        self._context: list[Message] = []

    async def load(self) -> None:
        """Raises StoreError."""
        store, name, head = self._journal.store, self.stream.name, 0
        if snapshot := await store.get(name):
            head, self.state = decode(_SNAPSHOT, snapshot, name)
        async for _, events in read_rows(store, name, _EVENTS, head):
            head += len(events)
            for event in events:
                event.apply(self.state)
        self.stream.head = self.stream.committed = head

    def record(self, event: SessionEvent) -> None:
        if self.messages.closed is not None:
            raise self.messages.closed
        self.stream.append(event)
        event.apply(self.state)

    def compact(self, summary: Message, cut: int) -> None:
        """Replace the context before `cut`. The state is smallest now, so snapshot it."""
        self.record(Compacted(self.messages.keep(summary), cut))
        self._journal.put(self.stream.name, encode((self.stream.head, self.state)))
        self._context = []

    async def context(self, read_image: ReadImage) -> list[Message]:
        """What the model sees. Only the messages that are new since the last call cost time."""
        for message in await self.messages.fetch(self.state.context[len(self._context) :]):
            if message.role == "user" and Image in map(type, message.blocks):
                blocks = [await read_image(b) if type(b) is Image else b for b in message.blocks]
                message = Message("user", tuple(blocks))
            self._context.append(message)
        return self._context

    async def transcript(self) -> list[int]:
        """Every message, compacted or not."""
        await self._journal.sync()
        return [
            event.message
            async for _, events in read_rows(self._journal.store, self.stream.name, _EVENTS)
            for event in events
            if isinstance(event, Heard | Replied | ToolAnswered)
        ]
