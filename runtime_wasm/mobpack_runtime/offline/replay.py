"""Answering from a recording.

Two things make a replay independent of timing. A call is matched by what it asks, not by when.
And replies are let out in their recorded order, so that whatever follows from that order (who
wins a race, which messages a member finds waiting) happens again.
"""

import asyncio
import re
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from msgspec import structs

from mobpack_runtime.errors import ModelError
from mobpack_runtime.limits.models import REPLAY_CANCEL_SECONDS, REPLAY_STALL_SECONDS
from mobpack_runtime.messages import Block, Message, Reasoning, Text, ToolCall, ToolResult
from mobpack_runtime.offline.drift import GENERATED, Drift, comparable, generated_in, text_diff
from mobpack_runtime.offline.pacing import stream_slowly
from mobpack_runtime.offline.recording import (
    Exchange,
    RecordedAnswer,
    Recording,
    RecordingModel,
    contract_of,
    heard_in,
    settle,
    without_secrets,
)
from mobpack_runtime.providers.model import ModelReply, ModelRequest, OnDelta
from mobpack_runtime.team.definition.types import ProviderParams

__all__ = ["Drift", "Recording", "RecordingModel", "ReplayModel"]

_PARTS = ("instructions", "tools and schema", "message")
_MAP_MEMBER = re.compile(r"(__.+)-\d+")


class _Question(NamedTuple):
    system: str
    contract: str
    heard: str


class _Found(NamedTuple):
    at: int  # among the exchanges
    is_exact: bool


class ReplayModel:
    """Serves one run. A call that differs gets its member's nearest reply, and adds to `drifts`."""

    def __init__(
        self, recording: Recording, secrets: Sequence[str] = (), *, paced: bool = False
    ) -> None:
        """A saved recording has lost its `secrets`, so calls are compared without them.

        If `paced`, replies stream slowly enough to be watched.
        """
        self._paced = paced
        self.drifts: list[Drift] = []
        self.decisions = recording.decisions
        self._secrets = secrets
        self._exchanges = recording.exchanges
        self._unused = set(range(len(self._exchanges)))
        prompts = recording.prompts
        self._questions = [
            self._question(e.member, prompts[e.system], prompts[e.contract], e.heard)
            for e in self._exchanges
        ]
        self._candidates: defaultdict[Hashable, deque[int]] = defaultdict(deque)
        self._following: dict[int, int] = {}  # the next call of the same member
        self._last_served: dict[str, int] = {}  # by this run's members
        self._index_exchanges()
        self._answers = list(recording.answers)
        self._order = _Order(m for e in self._exchanges for m in (e.asked, e.answered))
        self._live_ids: dict[str, str] = {}
        self._recorded_ids: dict[str, str] = {}

    def _index_exchanges(self) -> None:
        latest: dict[str, int] = {}
        for at, exchange in enumerate(self._exchanges):
            member = exchange.member
            if member in latest:
                self._following[latest[member]] = at
            latest[member] = at
            is_within_item = _pool_of(member) != member and ToolResult in map(type, exchange.heard)
            if not is_within_item:
                for key in _keys(member, exchange.role, self._questions[at]):
                    self._candidates[key].append(at)

    def answer(self, asker: str, question: str) -> RecordedAnswer | None:
        """What a person said to this question, or else to the next one of its asker."""
        asked = self.as_recorded(question)
        own = [each for each in self._answers if _pool_of(each.asker) == _pool_of(asker)]
        same = [each for each in own if each.question == asked]
        if not own:
            return None
        found = (same or own)[0]
        if not same:
            diff = text_diff(found.question, asked, "question, recorded", "question, now")
            self.drifts.append(Drift(f"the person, by {asker},", diff))
        self._answers.remove(found)
        return found

    @property
    def unused(self) -> list[Exchange]:
        """Recorded replies that nobody asked for."""
        left = [self._exchanges[at] for at in sorted(self._unused)]
        return [exchange for exchange in left if exchange.stop_reason or exchange.error]

    def as_recorded(self, text: str) -> str:
        """The text with this run's generated ids changed to those of the recorded run."""
        return _swap(self._recorded_ids, self._hide(text))

    def check(self, model: str, params: ProviderParams | None = None) -> None:
        """Any id will do."""

    async def complete(self, request: ModelRequest, on_delta: OnDelta) -> ModelReply:
        """Raises ModelError as recorded, or with code `not_recorded`."""
        exchange = self._match(request)
        self._order.reach(exchange.asked)
        try:
            if self._paced:
                with self._order.patient():
                    reply = self._reply_of(exchange)
                    await stream_slowly(reply, on_delta, replies_in_all=len(self._exchanges))
            await self._order.wait_for(exchange.answered)
            await settle()
        finally:
            self._order.reach(exchange.answered)
        if exchange.error is not None:
            raise ModelError(exchange.error.message, code=exchange.error.code)
        if exchange.stop_reason is None:
            await asyncio.sleep(REPLAY_CANCEL_SECONDS)
            raise ModelError("this call was cut short when it was recorded", code="not_recorded")
        blocks = self._reply_of(exchange)
        for block in blocks:
            if isinstance(block, Text | Reasoning) and not self._paced:
                on_delta("text" if type(block) is Text else "reasoning", block.text)
        return ModelReply(Message("assistant", tuple(blocks)), exchange.usage, exchange.stop_reason)

    def _reply_of(self, exchange: Exchange) -> list[Block]:
        return _rewrite(exchange.reply, lambda text: _swap(self._live_ids, text))

    def _match(self, request: ModelRequest) -> Exchange:
        heard = heard_in(request)
        system = self.as_recorded(request.system)
        member = request.member
        in_recorded_words = _rewrite(heard, self.as_recorded)
        question = self._question(member, system, contract_of(request), in_recorded_words)
        found = self._rest_of_item(request, question) or self._nearest(request, question)
        if found is None:
            self._note_drift(member, question._replace(heard=""), question)
            raise ModelError(
                f"the recording has no reply left for {member}; record the run again",
                code="not_recorded",
            )
        self._unused.remove(found.at)
        self._last_served[member] = found.at
        if not found.is_exact:
            self._note_drift(member, self._questions[found.at], question)
        self._pair_ids(self._exchanges[found.at].heard, heard)
        return self._exchanges[found.at]

    def _rest_of_item(self, request: ModelRequest, question: _Question) -> _Found | None:
        """Items may hear the same from a tool, so each stays with the one that it began as."""
        member = request.member
        if _pool_of(member) == member or len(request.messages) == 1:
            return None
        at = self._following.get(self._last_served.get(member, -1))
        if at is None or at not in self._unused:
            return None
        return _Found(at, is_exact=self._questions[at] == question)

    def _nearest(self, request: ModelRequest, question: _Question) -> _Found | None:
        for rank, key in enumerate(_keys(request.member, request.role, question)):
            candidates = self._candidates.get(key, deque())
            while candidates and candidates[0] not in self._unused:
                candidates.popleft()
            if candidates:
                return _Found(candidates.popleft(), is_exact=rank < _EXACT_KEYS)
        return None

    def _note_drift(self, member: str, recorded: _Question, asked: _Question) -> None:
        diffs = [
            text_diff(before, after, f"{part}, recorded", f"{part}, now")
            for part, before, after in zip(_PARTS, recorded, asked, strict=True)
            if before != after
        ]
        self.drifts.append(Drift(member, "\n".join(diffs)))
        self._order.abandon()

    def _pair_ids(self, recorded: list[Block], heard: list[Block]) -> None:
        """A later reply may quote an id that a tool gave, and must then quote this run's."""
        old = generated_in(self._hidden(recorded))
        new = generated_in(self._hidden(heard))
        if len(old) == len(new):
            changed = [(was, now) for was, now in zip(old, new, strict=True) if was != now]
            self._live_ids.update(changed)
            self._recorded_ids.update((now, was) for was, now in changed)

    def _question(
        self, member: str, system: str, contract: str, heard: Iterable[Block]
    ) -> _Question:
        texts = comparable(self._hidden(heard))
        if len(set(texts)) == 1:  # an older recording has a retried request once for each try
            del texts[1:]
        return _Question(
            system=self._hide(system).replace(member, _pool_of(member)),
            contract=self._hide(contract),
            heard="\n".join(texts),
        )

    def _hide(self, text: str) -> str:
        return without_secrets(text, self._secrets)

    def _hidden(self, heard: Iterable[Block]) -> list[Block]:
        return [
            structs.replace(b, content=self._hide(b.content)) if type(b) is ToolResult else b
            for b in _rewrite(heard, self._hide)
        ]


_EXACT_KEYS = 2


def _pool_of(member: str) -> str:
    """The members of one map count as one, since any of them may take any item."""
    numbered = _MAP_MEMBER.fullmatch(member)
    return numbered[1] if numbered else member


def _keys(member: str, role: str, question: _Question) -> tuple[Hashable, ...]:
    """Ways to find a recorded call, best first. Work may fall to another member of a role."""
    system, contract, heard = question
    member = _pool_of(member)
    nameless = hash(system.replace(member, ""))
    return (
        ("member", member, question),
        ("role", role, nameless, contract, heard),
        ("message", member, heard),
        ("next", member),
    )


def _swap(ids: dict[str, str], text: str) -> str:
    return GENERATED.sub(lambda found: ids.get(found[0], found[0]), text) if ids else text


def _rewrite(blocks: Iterable[Block], change: Callable[[str], str]) -> list[Block]:
    return [
        Text(change(block.text))
        if type(block) is Text
        else structs.replace(block, arguments=change(block.arguments))
        if type(block) is ToolCall
        else block
        for block in blocks
    ]


class _Order:
    """The recorded moments. Each waits for those before it, unless they fail to come."""

    def __init__(self, moments: Iterable[int]) -> None:
        self._ahead = deque(sorted(moments))
        self._reached: set[int] = set()
        self._waiting: dict[int, asyncio.Event] = {}
        self._on_their_way = 0
        self._patience = REPLAY_STALL_SECONDS
        self._timer: asyncio.TimerHandle | None = None

    @contextmanager
    def patient(self) -> Iterator[None]:
        """A reply is on its way, so those that wait for it have not stalled."""
        self._on_their_way += 1
        self._advance()
        try:
            yield
        finally:
            self._on_their_way -= 1

    def reach(self, moment: int) -> None:
        self._reached.add(moment)
        self._advance()

    async def wait_for(self, moment: int) -> None:
        if self._ahead and self._ahead[0] < moment:
            turn = self._waiting.setdefault(moment, asyncio.Event())
            self._advance()
            try:
                await turn.wait()
            finally:
                self._waiting.pop(moment, None)

    def abandon(self) -> None:
        self._ahead.clear()
        for turn in self._waiting.values():
            turn.set()

    def _advance(self) -> None:
        ahead = self._ahead
        while ahead and ahead[0] in self._reached:
            ahead.popleft()
        if self._timer is not None:
            self._timer.cancel()
        if ahead and ahead[0] in self._waiting:
            self._waiting[ahead[0]].set()
        elif self._waiting and not self._on_their_way:
            self._timer = asyncio.get_running_loop().call_later(self._patience, self._skip)

    def _skip(self) -> None:
        self._patience /= 2  # so that all the stalls of a run together are short
        while self._waiting and self._ahead and self._ahead[0] not in self._waiting:
            self._ahead.popleft()
        self._advance()
