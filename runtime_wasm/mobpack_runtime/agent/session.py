"""A session's events, and the state that they fold to."""

from collections.abc import Awaitable, Callable, Sequence

from msgspec import Struct

from mobpack_runtime.agent import notes
from mobpack_runtime.agent.repeats import Attempt, Repeats
from mobpack_runtime.agent.service import TurnStatus
from mobpack_runtime.messages import File, Image, Message, Text
from mobpack_runtime.store.journal import Journal, LateDecoder, Stream, decode, encode, read_rows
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
    repeats: Repeats | None = None  # once a tool call has failed in the turn under way
    was_rejected: bool = False  # a request has been, since the last reply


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


class TurnBegan(_Event, tag="began", frozen=True, omit_defaults=True):
    turn: str
    fresh: bool = False
    repeats_request: bool = False  # it takes up the unfinished turn before it

    def apply(self, state: SessionState) -> None:
        if self.fresh:
            state.context = []
            state.turn_starts = []
            state.tokens = 0
            state.was_rejected = False
        state.turn = self.turn
        state.last_word = 0
        state.repairs = 0
        state.repeats = None
        if not self.repeats_request:
            state.turn_starts.append(len(state.context))
        if state.turns_since_compaction is not None:
            state.turns_since_compaction += 1


class Heard(_Event, tag="heard", frozen=True):
    message: int
    repair: bool = False

    def apply(self, state: SessionState) -> None:
        state.context.append(self.message)
        if self.repair:
            state.repairs += 1


class Replied(_Event, tag="replied", frozen=True):
    message: int
    tokens: int
    has_text: bool
    calls: int = 0

    def apply(self, state: SessionState) -> None:
        state.context.append(self.message)
        state.tokens = self.tokens
        state.replies_since_compaction += 1
        state.was_rejected = False
        if state.repeats is not None:
            state.repeats.suspect = None
        if self.has_text:
            state.last_word = self.message
        if self.calls:
            state.asking = self.message
            state.answers = [0] * self.calls
            state.started = []


class ToolStarted(_Event, tag="tool", frozen=True):
    position: int

    def apply(self, state: SessionState) -> None:
        state.started.append(self.position)


class ToolAnswered(_Event, tag="answered", frozen=True, omit_defaults=True):
    position: int
    message: int
    attempt: Attempt | None = None  # from the turn's first failure on

    def apply(self, state: SessionState) -> None:
        if self.attempt is not None:
            state.repeats = state.repeats or Repeats()
            state.repeats.add(self.attempt)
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
    code: str = ""

    def apply(self, state: SessionState) -> None:
        state.turn = None
        state.ended = self


class Compacted(_Event, tag="compacted", frozen=True):
    summary: int
    cut: int

    def apply(self, state: SessionState) -> None:
        state.context[: self.cut] = [self.summary]
        state.turn_starts = [p - self.cut + 1 for p in state.turn_starts if p >= self.cut]
        state.tokens = 0
        state.turns_since_compaction = 0
        state.replies_since_compaction = 0


class NotCompacted(_Event, tag="not_compacted", frozen=True):
    """No usable summary came. The next try waits as long as it would after a good one."""

    def apply(self, state: SessionState) -> None:
        state.turns_since_compaction = 0
        state.replies_since_compaction = 0


class Noted(_Event, tag="noted", frozen=True):
    note: int

    def apply(self, state: SessionState) -> None:
        state.context.append(self.note)


class Warned(_Event, tag="warned", frozen=True):
    """The model is told that it repeats a failing call."""

    note: int
    call: int

    def apply(self, state: SessionState) -> None:
        assert state.repeats is not None
        state.context.append(self.note)
        state.repeats.warned_at[self.call] = state.repeats.failures[self.call]


class SetAside(_Event, tag="set_aside", frozen=True):
    """A note takes a message's place in the context. The transcript keeps the message."""

    position: int
    note: int

    def apply(self, state: SessionState) -> None:
        state.context[self.position] = self.note


class Rejected(_Event, tag="rejected", frozen=True):
    def apply(self, state: SessionState) -> None:
        state.was_rejected = True


SessionEvent = (
    Opened
    | TurnBegan
    | Heard
    | Replied
    | ToolStarted
    | ToolAnswered
    | TurnEnded
    | Compacted
    | NotCompacted
    | Noted
    | Warned
    | SetAside
    | Rejected
)
ReadAttachment = Callable[[Image | File], Awaitable[Image | File | Text]]

EVENTS = LateDecoder(list[SessionEvent])
_SNAPSHOT = LateDecoder(tuple[int, SessionState])


class Session:
    __slots__ = ("_journal", "last_context", "messages", "state", "stream")

    def __init__(self, journal: Journal, messages: MessageLog, name: str) -> None:
        self._journal = journal
        self.messages = messages
        self.stream: Stream[SessionEvent] = Stream(journal, name, 0)
        self.state = SessionState()
        self.last_context: list[Message] = []  # what the model was last shown

    async def load(self) -> None:
        """Raises StoreError."""
        store = self._journal.store
        name = self.stream.name
        head = 0
        if snapshot := await store.get(name):
            head, self.state = decode(_SNAPSHOT, snapshot, name)
        async for _, events in read_rows(store, name, EVENTS, head):
            head += len(events)
            for event in events:
                event.apply(self.state)
        self.stream.head = head
        self.stream.committed = head

    def record(self, event: SessionEvent) -> None:
        if self.messages.closed is not None:
            raise self.messages.closed
        self.stream.append(event)
        event.apply(self.state)

    def compact(self, summary: Message, cut: int) -> None:
        """Replace the context before `cut`. The state is smallest now, so snapshot it."""
        self.record(Compacted(self.messages.keep(summary), cut))
        self._journal.put(self.stream.name, encode((self.stream.head, self.state)))
        self.last_context[:cut] = [summary]

    @property
    def turn_start(self) -> int:
        """Where the turn under way begins in the context: after the summary, if that holds it."""
        return self.state.turn_starts[-1] if self.state.turn_starts else 1

    def set_aside(self, positions: Sequence[int]) -> None:
        """Put notes in the place of messages of `last_context`."""
        for at in positions:
            note = notes.stand_in(self.last_context[at])
            self.record(SetAside(at, self.messages.keep(note)))
            self.last_context[at] = note

    async def context(self, read: ReadAttachment) -> list[Message]:
        """What the model sees. Only the messages that are new since the last call cost time."""
        for message in await self.messages.fetch(self.state.context[len(self.last_context) :]):
            role = message.role
            if role == "user" and message.has_attachments:
                blocks = [
                    await read(block) if isinstance(block, Image | File) else block
                    for block in message.blocks
                ]
                message = Message("user", tuple(blocks))
            elif role == "tool" and message.has_result_images:
                from mobpack_runtime.agent.result_images import with_images_read

                message = await with_images_read(message, read)
            self.last_context.append(message)
        return self.last_context
