"""Finding a mob's members, and describing them. It needs only the mob's state."""

from collections.abc import Mapping

from mobpack_runtime.engine.member_specs import MemberSnapshot, MemberState
from mobpack_runtime.errors import MobError
from mobpack_runtime.state.mob_state import Member, MobState, RosterIndex


class StaleFenceError(MobError):
    code = "stale_fence_token"

    def __init__(self, member: Member, presented: int) -> None:
        spawn = member.spawn
        runtime_id = f"{spawn.agent_identity}:{spawn.generation}"
        super().__init__(
            f"{runtime_id} has fence token {spawn.fence_token}, not {presented}",
            runtime_id=runtime_id,
            expected=spawn.fence_token,
            actual=presented,
        )


def is_delegate(member: Member) -> bool:
    return bool(member.spawn.lineage and member.spawn.lineage.delegation)


def is_temporary(member: Member) -> bool:
    """Whether it is there for one task or one map, and so is neither addressed nor wired."""
    spawn = member.spawn
    return spawn.serves_map or bool(spawn.lineage and spawn.lineage.delegation)


class Directory:
    def __init__(self, state: MobState) -> None:
        self._members = state.members
        self.index = RosterIndex(state)
        self.broken: dict[str, str] = {}  # why each member could not be revived

    def get(self, identity: str, fence_token: int | None = None) -> Member:
        """Raises MobError."""
        member = self._members.get(identity)
        if member is None:
            raise MobError(f"there is no member '{identity}'", code="member_not_found")
        if fence_token is not None and fence_token != member.spawn.fence_token:
            raise StaleFenceError(member, fence_token)
        return member

    def runnable(self, role: str) -> list[Member]:
        """Those that a flow may address, by identity."""
        found = []
        for identity in sorted(self.index.matching(role, {})):
            member = self._members[identity]
            if not (member.retiring or identity in self.broken or is_temporary(member)):
                found.append(member)
        return found

    def holder_of(self, work_ref: str) -> Member | None:
        for member in self._members.values():
            if work_ref in member.queue or any(work.work_ref == work_ref for work in member.turn):
                return member
        return None

    def find(
        self,
        labels: Mapping[str, str] | None = None,
        profile: str | None = None,
        state: str | None = None,
    ) -> list[MemberSnapshot]:
        """The members that match all that is given."""
        if labels or profile is not None:
            identities = self.index.matching(profile, dict(labels or {}))
            found = [self.snapshot(self._members[identity]) for identity in identities]
        else:
            found = [self.snapshot(member) for member in self._members.values()]
        return found if state is None else [member for member in found if member.state == state]

    def snapshot(self, member: Member, state: MemberState | None = None) -> MemberSnapshot:
        spawn = member.spawn
        error = self.broken.get(spawn.agent_identity)
        if state is None:
            state = "retiring" if member.retiring else "broken" if error else "active"
        return MemberSnapshot(
            identity=spawn.agent_identity,
            profile=spawn.role,
            state=state,
            wired_to=sorted(member.wired) if member.wired else [],
            labels=spawn.labels.copy(),
            generation=spawn.generation,
            fence_token=spawn.fence_token,
            session_id=spawn.session_id,
            runtime_mode=spawn.runtime_mode,
            kickoff=member.kickoff,
            busy=member.lead is not None,
            queued=len(member.queue),
            turns=member.turns,
            tokens_used=member.tokens,
            durable=spawn.durable,
            host=spawn.host,
            error=error,
        )
