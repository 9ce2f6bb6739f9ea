"""The `SessionService` for members that run in this process, on the mob's own journal."""

from msgspec import structs

from mobpack_runtime.agent.ports import SessionPorts
from mobpack_runtime.agent.service import (
    SessionSpec,
    TurnLink,
    TurnRequest,
    TurnResult,
    check_migration,
)
from mobpack_runtime.agent.session import Heard, Opened, Session, SessionState
from mobpack_runtime.agent.transcripts import transcript
from mobpack_runtime.agent.turn import Turn
from mobpack_runtime.errors import MobError
from mobpack_runtime.messages import Message
from mobpack_runtime.store.messages import MessageLog


def _settings(source: SessionSpec | SessionState) -> Opened:
    return Opened(
        identity=source.identity,
        role=source.role,
        model=source.model,
        params=source.params,
        model_is_chosen=source.model_is_chosen,
    )


def _not_found(session_id: str) -> MobError:
    return MobError(f"there is no session {session_id}", code="session_not_found")


class LocalSessions:
    """Holds about `capacity` idle sessions in memory, and reads the others when they are needed."""

    def __init__(
        self, ports: SessionPorts, messages: MessageLog, prefix: str, capacity: int
    ) -> None:
        self._ports = ports
        self._messages = messages
        self._prefix = prefix
        self._capacity = capacity
        self._evict_at = capacity
        self._sessions: dict[str, Session] = {}  # least recently used first
        self._turns: dict[str, Turn] = {}

    async def open(self, spec: SessionSpec) -> None:
        if spec.new:
            session = self._hold(spec.session_id, self._blank(spec.session_id))
            session.record(_settings(spec))
            for message in spec.seed:
                session.record(Heard(self._messages.number(message)))
            return
        session = await self._session(spec.session_id)
        state = session.state
        if state.identity != spec.identity:
            raise MobError(
                f"session {spec.session_id} belongs to '{state.identity}', not '{spec.identity}'",
                code="session_identity_mismatch",
            )
        check_migration(spec.identity, state.role, spec.role, spec.resume_from_role)
        wanted = _settings(spec)
        overridden = spec.model_is_chosen or {"model", "provider"} & {*spec.resume_overrides}
        if state.model_is_chosen and not overridden:
            wanted = structs.replace(wanted, model=state.model, model_is_chosen=True)
        if wanted != _settings(state):
            session.record(wanted)

    async def run_turn(self, request: TurnRequest, link: TurnLink) -> TurnResult:
        turn = Turn(self._ports, await self._session(request.session_id), request, link)
        self._turns[request.session_id] = turn
        try:
            return await turn.run()
        finally:
            del self._turns[request.session_id]

    async def interrupt(self, session_id: str, turn_id: str) -> None:
        turn = self._turns.get(session_id)
        if turn is not None and turn.request.turn_id == turn_id:
            turn.interrupt()

    async def history(self, session_id: str, start: int, limit: int) -> tuple[list[Message], int]:
        numbers = await transcript(self._ports.journal, self._prefix + session_id)
        if numbers is None:
            raise _not_found(session_id)
        length = len(numbers)
        return await self._messages.fetch(numbers[start : start + limit]), length

    async def archive(self, session_id: str) -> None:
        session = self._sessions.get(session_id)
        if session is not None and session.stream.committed == session.stream.head:
            del self._sessions[session_id]

    def _blank(self, session_id: str) -> Session:
        return Session(self._ports.journal, self._messages, self._prefix + session_id)

    async def _session(self, session_id: str) -> Session:
        session = self._sessions.pop(session_id, None)
        if session is None:
            session = self._blank(session_id)
            await session.load()
            if not session.stream.head:
                raise _not_found(session_id)
            session = self._sessions.pop(session_id, session)  # loaded by another task meanwhile
        return self._hold(session_id, session)

    def _hold(self, session_id: str, session: Session) -> Session:
        if len(self._sessions) >= self._evict_at:
            idle = [
                name
                for name, held in self._sessions.items()
                if name not in self._turns and held.stream.committed == held.stream.head
            ]
            for name in idle[: len(self._sessions) - self._capacity // 2]:
                del self._sessions[name]
            self._evict_at = max(self._capacity, 2 * len(self._sessions))
        self._sessions[session_id] = session
        return session
