"""The controller's end: a `SessionService` for one mob's members on one host."""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable
from contextlib import suppress
from types import NoneType

import msgspec
from msgspec import Struct, structs

from mobpack.hosts import protocol
from mobpack.hosts.controller import Controller
from mobpack.hosts.hosted_copy import HostedCopy
from mobpack.hosts.run_files import ServedFiles
from mobpack_runtime.agent.service import SessionSpec, TurnLink, TurnRequest, TurnResult
from mobpack_runtime.agent.tools import (
    CallContext,
    failed,
    files_for,
    run_tool,
    with_files_committed,
)
from mobpack_runtime.engine.content import read_attachment
from mobpack_runtime.engine.sessions import ControllingMob
from mobpack_runtime.errors import MobError
from mobpack_runtime.limits import hosts as limits
from mobpack_runtime.messages import FILE_SCHEME, File, Image, Message, ToolCall, ToolResult, Usage
from mobpack_runtime.state.mob_state import Member
from mobpack_runtime.store.blobs import BLOB_SCHEME
from mobpack_runtime.store.journal import decode, encode
from mobpack_runtime.team.loading import PlainTeam

_RESULT = msgspec.json.Decoder(ToolResult)


class _Driven(Struct):
    """A turn that this process is driving."""

    request: TurnRequest
    link: TurnLink
    member: Member
    inputs: list[Message]
    scope: asyncio.Timeout
    tools: dict[str, "asyncio.Future[object]"] = {}  # by call key
    files: ServedFiles | None = None


class RemoteSessions:
    def __init__(self, mob: ControllingMob, controller: Controller, host: str) -> None:
        self._mob = mob
        self._journal = mob.log.journal
        self._controller = controller
        self._host = host
        self._copy = HostedCopy(mob.log, controller, host)
        self._ref: protocol.MobRef | None = None
        self._registering = asyncio.Lock()
        self._sessions: dict[str, protocol.Session] = {}
        self._driven: dict[str, _Driven] = {}
        self._definition = b"" if mob.team.pack else encode(PlainTeam.of(mob.team))

    async def _mob_ref(self) -> protocol.MobRef:
        async with self._registering:
            if self._ref is None:
                pack = self._mob.team.pack
                registration = await self._copy.register()
                name = registration.name
                digest = pack.digest if pack else None
                version = digest or hashlib.sha256(self._definition).hexdigest()
                self._ref = protocol.MobRef(name, digest, version, registration.fence_token)
                self._controller.listeners[self._host, name] = self
                self._mob.closed.add_done_callback(lambda _: self._forget(name))
        return self._ref

    def _forget(self, name: str) -> None:
        if self._controller.listeners.get((self._host, name)) is self:
            del self._controller.listeners[self._host, name]

    async def open(self, spec: SessionSpec) -> None:
        session = protocol.Session(
            id=spec.session_id,
            identity=spec.identity,
            role=spec.role,
            model=spec.model,
            params=spec.params,
            resume_overrides=tuple(spec.resume_overrides),
            host_tools=tuple(spec.host_tools),
            model_is_chosen=spec.model_is_chosen,
        )
        # Each turn carries the session's settings, so a revival need not wait for the host.
        if not spec.reviving:
            peer = await self._controller.peer(self._host)
            seed = [await self._portable(message) for message in spec.seed]
            call = protocol.Open(
                await self._mob_ref(), session, spec.new, seed, spec.resume_from_role
            )
            await peer.ask(call, NoneType, limits.BRIEF_SILENCE_SECONDS)
        self._sessions[spec.session_id] = session

    async def _portable(self, message: Message) -> Message:
        """The host has the pack, but not this mob's blobs and files."""
        blocks = [
            await read_attachment(self._mob.attachments, block)
            if isinstance(block, Image | File) and block.path.startswith((BLOB_SCHEME, FILE_SCHEME))
            else block
            for block in message.blocks
        ]
        return Message(message.role, tuple(blocks), message.native)

    async def run_turn(self, request: TurnRequest, link: TurnLink) -> TurnResult:
        session = self._sessions[request.session_id]
        member = self._mob.log.state.members[session.identity]
        turn = _Driven(request, link, member, list(request.inputs), asyncio.timeout(None))
        try:
            async with turn.scope:
                self._driven[session.id] = turn
                self._controller.listeners[self._host, session.id] = self
                outcome = await self._ask_for_turn(session, turn)
        except TimeoutError:
            outcome = protocol.Outcome(link.halted() or "canceled", None, "", protocol.Spent(0, []))
        finally:
            del self._driven[session.id]
            del self._controller.listeners[self._host, session.id]
            for task in turn.tools.values():
                task.cancel()
            if turn.files is not None:
                await turn.files.close()
        self._charge(turn, outcome.spent)
        for key in turn.tools:
            self._journal.put(self._result_key(key), None)
        reply = outcome.reply and protocol.unnumbered(outcome.reply)
        return TurnResult(outcome.status, reply, outcome.error)

    async def _ask_for_turn(self, session: protocol.Session, turn: _Driven) -> protocol.Outcome:
        request = turn.request
        ref = self._ref or await self._mob_ref()
        peer = await self._controller.peer(self._host, patient=True)
        shared = [
            protocol.SharedTool(spec, tool.read_only, tool.approval, tool.delegates)
            for spec, tool in zip(
                request.toolbox.listed, request.toolbox.tools.values(), strict=True
            )
            if spec.name not in session.host_tools
        ]
        call = protocol.RunTurn(
            mob=ref,
            session=session,
            turn=int(request.turn_id),
            standing=await self._standing(turn, 0, listening=False, before_call=True),
            system=request.system,
            shared_tools=shared,
            policy=request.toolbox.policy,
            model=request.model,
            output_schema=request.output_schema,
            max_output_tokens=request.max_output_tokens,
            compaction=request.compaction,
            limits=request.limits,
            fresh=request.fresh,
            serves_files=request.files is not None,
            files_of=_owner_of_files(request),
            owes_answer=request.owes_answer,
            answering_tools=tuple(request.answering_tools),
        )
        return await peer.ask(call, protocol.Outcome, limits.LONG_SILENCE_SECONDS)

    async def _standing(
        self, turn: _Driven, heard: int, *, listening: bool, before_call: bool
    ) -> protocol.Standing:
        link = turn.link
        turn.inputs += await link.boundary(listening)
        inputs = [await self._portable(m) for m in turn.inputs[heard:]] if before_call else []
        await self._journal.sync()
        halted = link.admit_call() if before_call else link.halted()
        return protocol.Standing(halted, link.tool_calls_left(), link.calls_allowed(), inputs)

    async def interrupt(self, session_id: str, turn_id: str) -> None:
        turn = self._driven.get(session_id)
        if turn is None or turn.request.turn_id != turn_id or turn.scope.when() is not None:
            return
        turn.scope.reschedule(asyncio.get_running_loop().time() + limits.INTERRUPT_SECONDS)
        call = protocol.Interrupt(session_id, int(turn_id), turn.link.halted() or "canceled")
        await (await self._controller.peer(self._host)).ask(
            call, NoneType, limits.INTERRUPT_SECONDS
        )

    async def history(self, session_id: str, start: int, limit: int) -> tuple[list[Message], int]:
        return await self._copy.history(session_id, start, limit)

    async def archive(self, session_id: str) -> None:
        self._sessions.pop(session_id, None)

    # What the host asks

    def notice(self, call: protocol.Live) -> None:
        turn = self._driven.get(call.session)
        if turn is None or turn.request.turn_id != str(call.turn):
            return
        turn.link.waiting(call.waiting)
        for kind, item in call.items:
            if isinstance(item, Message):
                turn.link.message(item)
            elif kind != "message":
                turn.link.delta(kind, item)

    async def answer(self, call: protocol.AnyCall) -> object:
        if isinstance(call, protocol.ReadTeam):
            return await self._read_team(call.offset)
        assert isinstance(call, protocol.InTurn)
        turn = self._driven.get(call.session)
        if turn is None or turn.request.turn_id != str(call.turn):
            raise MobError("that turn is not being driven", code="not_driven")
        self._charge(turn, call.spent)
        answer: object
        if isinstance(call, protocol.Boundary):
            listening = call.listening
            return await self._standing(
                turn, call.heard, listening=listening, before_call=listening
            )
        if isinstance(call, protocol.FileCall):
            return await self._serve_files(turn, call)
        if not call.key.startswith(call.session + "."):
            raise MobError("a call's key must name its session", code="invalid_call")
        if isinstance(call, protocol.AskApproval):
            answer = await self._once(turn, "?" + call.key, turn.link.approval, call.key, call.call)
        else:
            answer = await self._once(turn, call.key, self._use_tool, turn, call)
        await self._journal.sync()
        return answer

    async def _serve_files(self, turn: _Driven, call: protocol.FileCall) -> object:
        assert turn.request.files is not None
        turn.files = turn.files or ServedFiles(turn.request.files())
        answer = await turn.files.answer(call)
        await self._journal.sync()
        return answer

    async def _once(
        self, turn: _Driven, key: str, work: Callable[..., Awaitable[object]], *arguments: object
    ) -> object:
        """A host that restarts asks again, and must join the work that it began before."""
        if key not in turn.tools:
            turn.tools[key] = asyncio.ensure_future(work(*arguments))
        return await asyncio.shield(turn.tools[key])

    async def _read_team(self, offset: int) -> bytes:
        pack = self._mob.team.pack
        size = limits.PIECE_BYTES // 2
        if pack is None:
            return self._definition[offset : offset + size]
        return await pack.source.read(offset, max(min(size, pack.source.size - offset), 0))

    def _charge(self, turn: _Driven, spent: protocol.Spent) -> None:
        already_charged = max(turn.member.charges - spent.first, 0)
        for charge in spent.charges[already_charged:]:
            amounts = [amount and max(amount, 0) for amount in structs.astuple(charge.usage)]
            turn.link.spend(Usage(*amounts), [ToolCall("", name, "") for name in charge.tools])

    def _result_key(self, key: str) -> str:
        return f"{self._mob.log.prefix}remote-call/{key}"

    async def _use_tool(self, turn: _Driven, use: protocol.UseTool) -> ToolResult:
        """The result is stored with the effect, so a repeated call gets it and does nothing."""
        toolbox = turn.request.toolbox
        key = self._result_key(use.key)
        if stored := await self._journal.store.get(key):
            return decode(_RESULT, stored, key)
        tool = toolbox.tools.get(use.call.name)
        session = self._sessions[use.session]
        if tool is None or tool.name not in toolbox.permitted or tool.name in session.host_tools:
            return failed(use.call, "access_denied", "you may not use this tool")
        if tool.approval and await turn.link.approval(use.key, use.call) is not None:
            return failed(use.call, "denied", "a person said no")
        permitted = frozenset(filter(toolbox.policy.allows, use.permitted))
        files = files_for(tool, turn.request.files)
        context = CallContext(
            use.key, self._mob.log.mob_id, session.identity, permitted, files=files
        )
        result = await run_tool(tool, use.call, context)
        result = await with_files_committed(result, use.call, context)
        self._journal.put(key, encode(result))
        return result


def _owner_of_files(request: TurnRequest) -> str:
    with suppress(MobError):  # the run has ended, so the turn gets no files
        return request.files().run if request.files else ""
    return ""
