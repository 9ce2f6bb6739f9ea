"""A mob to read, whoever drives it. Looking takes no lock and sets nothing going."""

from collections.abc import Mapping
from contextlib import aclosing
from typing import TYPE_CHECKING

from msgspec import Struct

from mobpack_runtime.engine.approvals import Approval, pending_approvals
from mobpack_runtime.engine.directory import Directory
from mobpack_runtime.engine.live_mob import LiveMob
from mobpack_runtime.engine.member_specs import MemberSnapshot
from mobpack_runtime.engine.open_mobs import no_such_mob
from mobpack_runtime.engine.people import stored_family
from mobpack_runtime.engine.questions import Question, pending_questions
from mobpack_runtime.engine.setup import MobSetup
from mobpack_runtime.errors import MobError
from mobpack_runtime.limits.runs import MAX_PAGE
from mobpack_runtime.limits.server import PREVIEW_CHARS
from mobpack_runtime.messages import Message
from mobpack_runtime.state.events import MemberSpawned
from mobpack_runtime.state.feed import Feed, PublicEvent
from mobpack_runtime.state.log import MobLog, read_entries
from mobpack_runtime.state.mob_state import MobStatus

if TYPE_CHECKING:
    from mobpack_runtime.engine.identities import IdentityStatus


class MemberStatus(Struct, frozen=True):
    """A member, and how its last turn ended if it has had one."""

    member: MemberSnapshot
    last_status: str | None
    output_preview: str | None
    error: str | None


class MobView:
    """It needs neither the mob's pack nor trust in it. Methods raise MobpackError.

    A view of a mob that is open here follows it. Any other shows it as it was when looked at.
    """

    def __init__(self, log: MobLog, setup: MobSetup, live: LiveMob | None = None) -> None:
        self.log = log
        self._setup = setup
        self._live = live
        self.directory = live.directory if live else Directory(log.state)
        self._feed = live.feed if live else Feed(log)
        self.id = log.mob_id

    @property
    def status(self) -> MobStatus:
        return self.log.state.status

    @property
    def cursor(self) -> int:
        """That of its newest event."""
        return self.log.state.cursor

    @property
    def stored_cursor(self) -> int:
        """That of the newest event that would outlast a crash."""
        return self.log.stream.committed

    async def read_on(self) -> None:
        """Show the mob as it is by now."""
        if self._live is None:
            await self.log.read_on()
            if self.status == "Destroyed":
                raise no_such_mob(self.id)
            self.directory = Directory(self.log.state)

    def unfinished_runs(self) -> list[str]:
        return list(self.log.state.runs)

    def list_members(self) -> list[MemberSnapshot]:
        return self.directory.find()

    def get_member(self, identity: str) -> MemberSnapshot:
        return self.directory.snapshot(self.directory.get(identity))

    def find_members(
        self,
        labels: Mapping[str, str] | None = None,
        *,
        profile: str | None = None,
        state: str | None = None,
    ) -> list[MemberSnapshot]:
        """The members that match all that is given."""
        return self.directory.find(labels, profile, state)

    async def member_status(self, identity: str) -> MemberStatus:
        seen = self.get_member(identity)
        last = self.directory.get(identity).last
        if last is None:
            return MemberStatus(seen, None, None, seen.error)
        replies = await self.log.messages.fetch([last.reply] if last.reply else [])
        preview = replies[0].text[:PREVIEW_CHARS] if replies else None
        await self.log.journal.catch_up()
        return MemberStatus(seen, last.status, preview, seen.error or last.error or None)

    async def identities(self) -> "list[IdentityStatus]":
        """Those of a mob that is not open here are `dormant`, as this process holds no lease."""
        if self._live is not None:
            return self._live.identities.list_identities()
        from mobpack_runtime.engine.stored_identities import stored_statuses

        return await stored_statuses(self.log, self._setup.hooks.identity)

    async def identity(self, identity: str) -> "IdentityStatus":
        if self._live is not None:
            return self._live.identities.status(identity)
        for status in await self.identities():
            if status.identity == identity:
                return status
        raise MobError(f"there is no durable identity '{identity}'", code="member_not_found")

    async def history(
        self, identity: str, start: int = 0, limit: int = MAX_PAGE, *, spawned: int | None = None
    ) -> tuple[list[Message], int]:
        """A page of the member's transcript, and the transcript's length.

        `spawned` is the cursor of its `member_spawned` event, which finds one that has left too.
        """
        if spawned is None:
            spawn = self.directory.get(identity).spawn
        else:
            spawn = await self._spawn_at(spawned, identity)
        hosts = self._setup.hosts
        limit = min(limit, MAX_PAGE)
        is_routed = self._live is not None and spawned is None
        if not is_routed and spawn.host is not None and hosts is not None:
            return await hosts.history(self.log, spawn.host, spawn.session_id, start, limit)
        return await self.session_history(spawn.session_id, start, limit)

    async def _spawn_at(self, cursor: int, identity: str) -> MemberSpawned:
        journal = self.log.journal
        await journal.catch_up()
        async with aclosing(read_entries(journal.store, self.id, max(cursor - 1, 0))) as entries:
            async for at, (_, event) in entries:
                if (
                    at == cursor
                    and type(event) is MemberSpawned
                    and event.agent_identity == identity
                ):
                    return event
                break
        raise MobError(f"event {cursor} did not spawn '{identity}'", code="member_not_found")

    async def session_history(
        self, session_id: str, start: int, limit: int
    ) -> tuple[list[Message], int]:
        """Like `history`, for a session whether or not it has a member."""
        if self._live is not None:
            return await self._live.sessions.history(session_id, start, limit)
        setup = self._setup
        stored = setup.local_sessions(self.log, setup.blobs_of(self.log), team=None)
        wrap = setup.hooks.session_service
        return await (wrap(stored) if wrap else stored).history(session_id, start, limit)

    async def events(self, after: int = 0, limit: int = MAX_PAGE) -> list[PublicEvent]:
        return await self._feed.page(after, limit)

    async def approvals(self) -> list[Approval]:
        """The tool calls that wait for a decision, here and in child mobs."""
        return pending_approvals(await self._family())

    async def questions(self) -> list[Question]:
        """The questions that wait for an answer, here and in child mobs."""
        return pending_questions(await self._family())

    async def _family(self) -> list[MobLog]:
        return self._live.family.logs if self._live else await stored_family(self.log)
