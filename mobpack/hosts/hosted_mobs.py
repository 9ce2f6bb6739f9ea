"""A host's copy of each mob that it serves: the verified team, the sessions and the tools.

The copy has no roster. It exists so that a placed member gets the same sessions and the same
features as a local one.
"""

import asyncio
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from mobpack.hosts import protocol
from mobpack.hosts.peer import Peer
from mobpack.packs.opening import open_pack
from mobpack.platform.atomic import atomic_file
from mobpack_runtime.agent.service import SessionSpec
from mobpack_runtime.agent.tools import Tool
from mobpack_runtime.errors import InputError, MobError, MobpackError, RefusedError
from mobpack_runtime.limits import hosts as limits
from mobpack_runtime.messages import Message
from mobpack_runtime.mob.handle import Mob
from mobpack_runtime.mob.runtime import Runtime
from mobpack_runtime.state.ids import mob_prefix
from mobpack_runtime.team import Team, load_team
from mobpack_runtime.team.loading import PlainTeam
from mobpack_signing.trust import TrustPolicy


class HostedMob(Struct):
    mob: Mob
    version: str
    tools: dict[str, list[Tool]] = {}  # by role
    sessions: dict[str, protocol.Session] = {}  # as each was last opened

    async def own_tools(self, session: protocol.Session) -> list[Tool]:
        """Raises MobError if the member would have less here than its controller gave it."""
        mob = self.mob
        role = session.role
        if role not in mob.team.definition.profiles:
            raise MobError(f"there is no profile '{role}'", code="profile_not_found")
        if role not in self.tools:
            features = [feature for feature in mob.context.features if not feature.shared]
            self.tools[role] = [tool for f in features for tool in await f.tools(role)]
        common = {tool.name: tool for tool in mob.setup.tools}
        if missing := [name for name in session.host_tools if name not in common]:
            raise MobError(
                f"'{session.identity}' cannot be placed here, because {', '.join(missing)} is a "
                "tool inside the controller's process; give this host the same tool",
                code="unportable_spec",
            )
        return [*self.tools[role], *(common[name] for name in session.host_tools)]

    async def open(
        self,
        session: protocol.Session,
        *,
        new: bool = False,
        seed: Sequence[Message] = (),
        resume_from_role: str | None = None,
    ) -> None:
        spec = SessionSpec(
            session_id=session.id,
            identity=session.identity,
            role=session.role,
            model=session.model,
            params=session.params,
            resume_overrides=session.resume_overrides,
            resume_from_role=resume_from_role,
            model_is_chosen=session.model_is_chosen,
        )
        try:
            await self.mob.context.sessions.open(spec)
        except MobError as error:
            if not (new and error.code == "session_not_found"):
                raise
            await self.mob.context.sessions.open(msgspec.structs.replace(spec, new=True, seed=seed))
        if len(self.sessions) > limits.SESSIONS_REMEMBERED:
            self.sessions.clear()
        self.sessions[session.id] = session


class HostedMobs:
    def __init__(self, runtime: Runtime, trust: TrustPolicy, downloads: Path) -> None:
        self._runtime = runtime
        self._trust = trust
        self._downloads = downloads
        self._open: dict[str, HostedMob] = {}
        self._opening = asyncio.Lock()

    async def get(self, ref: protocol.MobRef, peer: Peer, busy: Iterable[str]) -> HostedMob:
        """`busy` names the mobs with a turn under way. Raises MobpackError."""
        if hosted := self._usable(ref):
            return hosted
        async with self._opening:
            if hosted := self._usable(ref):
                return hosted
            in_use = set(busy)
            idle = [name for name in self._open if name not in in_use]
            for name in {ref.name, *idle[: -limits.MOBS_KEPT_OPEN]}:
                await self._close(name)
            if ref.digest:
                team = await self._packed_team(ref, peer)
            else:
                team = await self._plain_team(ref, peer)
            try:
                mob = await self._runtime.open_mob(team, ref.name)
            except BaseException:
                if team.pack is not None:
                    team.pack.close()
                raise
            self._open[ref.name] = HostedMob(mob, ref.version)
            return self._open[ref.name]

    def _usable(self, ref: protocol.MobRef) -> HostedMob | None:
        hosted = self._open.get(ref.name)
        if hosted and hosted.version == ref.version and not hosted.mob.closed:
            return hosted
        return None

    async def _close(self, name: str) -> None:
        if hosted := self._open.pop(name, None):
            await hosted.mob.close()
            if hosted.mob.team.pack is not None:
                hosted.mob.team.pack.close()

    async def close(self) -> None:
        for name in list(self._open):
            await self._close(name)

    async def erase(self, name: str, *, compact: bool) -> None:
        async with self._opening:
            await self._close(name)
            await self._runtime.setup.files().store.erase(name)
            await self._runtime.store.erase(mob_prefix(name), compact=compact)

    async def _plain_team(self, ref: protocol.MobRef, peer: Peer) -> Team:
        if self._trust.policy != "permissive":
            raise RefusedError(
                "a definition without a pack has no signature, and the host demands one",
                code="unsigned",
                case="unsigned_on_host",
            )
        data = b"".join([piece async for piece in _pieces(ref, peer)])
        return msgspec.json.decode(data, type=PlainTeam).checked()

    async def _packed_team(self, ref: protocol.MobRef, peer: Peer) -> Team:
        if not (ref.version.isascii() and ref.version.isalnum()):
            raise InputError("that is no digest")
        path = self._downloads / f"{ref.version}.mobpack"
        with suppress(MobpackError):  # a copy that is missing, damaged or signed by too few
            return await self._verified(path, ref)
        self._downloads.mkdir(parents=True, exist_ok=True)
        with atomic_file(path) as file:
            async for piece in _pieces(ref, peer):
                file.write(piece)
        try:
            return await self._verified(path, ref)
        except MobpackError as error:
            path.unlink()
            error.args = (str(error).replace(str(path), f"pack {ref.version[:12]}"),)
            raise

    async def _verified(self, path: Path, ref: protocol.MobRef) -> Team:
        pack = await open_pack(path, self._trust)
        try:
            if pack.digest != ref.digest:
                raise RefusedError("the pack is not the one that was named", code="altered")
            return await load_team(pack)
        except BaseException:
            pack.close()
            raise


async def _pieces(ref: protocol.MobRef, peer: Peer) -> AsyncIterator[bytes]:
    offset = 0
    while piece := await peer.ask(
        protocol.ReadTeam(ref.name, offset), bytes, limits.LONG_SILENCE_SECONDS
    ):
        offset += len(piece)
        yield piece
