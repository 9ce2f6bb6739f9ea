"""The runtime's hooks, as calls to the providers of a meerkat-mobkit client."""

from collections.abc import Awaitable
from typing import Any, Literal, TypeVar

import msgspec
from msgspec import Struct, structs

from mobpack.compat.dialect import Json, present, text_of
from mobpack.compat.stdio import Peer
from mobpack_runtime.agent.tools import CallContext, Tool
from mobpack_runtime.engine.continuity import ContinuityRecord, Lease, Transcript
from mobpack_runtime.engine.hooks import MemberBuild
from mobpack_runtime.engine.member_specs import MemberSpec
from mobpack_runtime.errors import MobError
from mobpack_runtime.messages import Message
from mobpack_runtime.team.definition.types import RuntimeMode

T = TypeVar("T")


class Callbacks:
    def __init__(self, peer: Peer) -> None:
        self._peer = peer

    def ask(self, method: str, shape: type[T], **params: object) -> Awaitable[T]:
        return self._peer.ask(f"callback/{method}", params, shape)


class _DurableSpec(Struct):
    identity: str
    profile: str
    addressability: Literal["addressable", "internal_only"] = "addressable"
    labels: dict[str, str] = {}
    context: Any = None
    additional_instructions: tuple[str, ...] = ()
    placement: str | None = None
    runtime_mode_override: RuntimeMode | None = None
    initial_message: Any = None


class ClientRoster(Callbacks):
    def __init__(self, peer: Peer) -> None:
        super().__init__(peer)
        self.ensured: dict[str, MemberSpec] = {}  # by `ensure_member`, beside the provider's own
        self.specs: dict[str, MemberSpec] = {}

    async def roster(self, previous: list[str]) -> list[MemberSpec]:
        context = {"previous_identities": previous}
        declared = await self.ask("roster_provider/roster", list[_DurableSpec], context=context)
        self.specs = self.ensured | {
            spec.identity: MemberSpec(
                identity=spec.identity,
                profile=spec.profile,
                labels=spec.labels,
                initial_message=text_of(spec.initial_message),
                runtime_mode=spec.runtime_mode_override,
                additional_instructions=spec.additional_instructions,
                context=spec.context,
                addressable=spec.addressability == "addressable",
                placement=spec.placement,
            )
            for spec in declared
        }
        return list(self.specs.values())

    async def edges(self, identities: list[str]) -> list[tuple[str, str]]:
        context = {"roster": [self.declaration(name) for name in identities if name in self.specs]}
        edges = await self.ask(
            "topology_provider/compute_edges",
            list[dict[str, str]],
            target_identities=identities,
            context=context,
        )
        return [(edge["a"], edge["b"]) for edge in edges]

    def declaration(self, identity: str) -> Json:
        spec = self.specs[identity]
        return present(
            identity=identity,
            profile=spec.profile,
            addressability="internal_only" if spec.addressable is False else "addressable",
            labels=spec.labels,
            context=spec.context,
            additional_instructions=spec.additional_instructions,
        )


class _ClientTool(Struct):
    name: str
    description: str = ""
    input_schema: Json = msgspec.field(default_factory=lambda: {"type": "object"})


class _Edits(Struct):
    """What a session builder or a customizer gives back."""

    labels: dict[str, str] = {}
    additional_instructions: list[str] = []
    system_prompt: str | None = None
    tools: list[str | _ClientTool] = []
    external_tools: list[_ClientTool] = []
    model: str | None = None
    provider_params: Any = None


class ClientBuilder(Callbacks):
    def __init__(self, peer: Peer, *, builds: bool, customizes: ClientRoster | None) -> None:
        super().__init__(peer)
        self._builds = builds
        self._roster = customizes

    async def pre_build(self, build: MemberBuild) -> None:
        # The client keeps handlers by scope, so a member's next build replaces those of its last.
        scope = f"build:{build.identity}"
        if self._builds:
            options = present(
                scope_id=scope,
                profile_name=build.profile,
                labels=build.labels,
                app_context=build.context,
                session_id=build.session_id,
                resume_session_id=build.session_id if build.reviving else None,
            )
            self._apply(await self.ask("build_agent", _Edits, options=options), build, scope)
        if self._roster and build.identity in self._roster.specs:
            scope = f"customize:{build.identity}"
            edits = await self.ask(
                "agent_customizer/customize_build",
                _Edits,
                scope_id=scope,
                context={"identity": build.identity},
                spec=self._roster.declaration(build.identity),
                draft={**_described(build), "app_context": build.context},
            )
            self._apply(edits, build, scope)

    async def after_create(self, build: MemberBuild) -> None:
        session_id = build.session_id
        context = _described(build)
        if self._builds:
            await self.ask("after_create", object, session_id=session_id, **context)
        if self._roster and build.identity in self._roster.specs:
            created = {"identity": build.identity, "session_id": session_id, "context": context}
            await self.ask("agent_customizer/after_create", object, **created)

    def _apply(self, edits: _Edits, build: MemberBuild, scope: str) -> None:
        if edits.model not in (None, build.model) or edits.provider_params is not None:
            raise MobError("a customizer cannot change the model here", code="unsupported")
        prompt = build.system_prompt if edits.system_prompt is None else edits.system_prompt
        build.system_prompt = "\n\n".join([prompt, *edits.additional_instructions])
        build.labels = edits.labels
        for tool in [*edits.tools, *edits.external_tools]:
            build.tools.append(
                self._bound(_ClientTool(tool) if isinstance(tool, str) else tool, scope)
            )

    def _bound(self, tool: _ClientTool, scope: str) -> Tool:
        async def run(arguments: Json, _: CallContext) -> object:
            call = {"scope_id": scope, "tool": tool.name, "arguments": arguments}
            answer = await self.ask("call_tool", Json, **call)
            return answer.get("content_blocks", answer.get("content"))

        return Tool(tool.name, tool.description or tool.name, tool.input_schema, run)


def _described(build: MemberBuild) -> Json:
    return {"model": build.model, "labels": build.labels, "system_prompt": build.system_prompt}


class _Granted(Struct):
    result: str
    fencing_token: int = 0
    ttl: int = 0


class ClientLeases(Callbacks):
    async def acquire(self, identity: str, holder: str) -> Lease | None:
        return await self._lease(
            "acquire", identity, identities=[identity], runtime_instance=holder
        )

    async def renew(self, lease: Lease) -> Lease | None:
        return await self._lease("renew", lease.identity, grants=[_grant(lease)])

    async def release(self, lease: Lease) -> None:
        await self.ask("lease_provider/release_leases", object, grants=[_grant(lease)])

    async def _lease(self, verb: str, identity: str, **params: object) -> Lease | None:
        answers = await self.ask(f"lease_provider/{verb}_leases", dict[str, _Granted], **params)
        given = answers.get(identity)
        if given is None or given.result not in ("acquired", "renewed") or given.ttl <= 0:
            return None
        return Lease(identity, given.fencing_token, given.ttl / 1000)


def _grant(lease: Lease) -> Json:
    ttl = round(lease.ttl_seconds * 1000)
    return {"identity": lease.identity, "fencing_token": lease.fencing_token, "ttl": ttl}


class _Resolved(Struct):
    state: Literal["ready", "uninitialized", "broken"]
    record: ContinuityRecord | None = None
    failure: Json = {}


class _Stored(Struct):
    data: bytes


class _Snapshot(Struct):
    mobpack_snapshot: Literal[1]
    role: str
    messages: list[Message]


class ClientContinuity(Callbacks):
    """The client's records have no role, so that goes in the snapshot."""

    def __init__(self, peer: Peer) -> None:
        super().__init__(peer)
        self._saved: dict[str, ContinuityRecord] = {}  # the newest of each identity

    async def resolve(self, identity: str) -> ContinuityRecord | None:
        answers = await self.ask(
            "continuity_store/resolve_many", dict[str, _Resolved], identities=[identity]
        )
        found = answers[identity]
        if found.state == "uninitialized":
            return None
        if found.state == "broken" or found.record is None:
            detail = found.failure.get("detail", "it has no record")
            raise MobError(f"'{identity}' is broken: {detail}", code="continuity_broken")
        self._saved[identity] = found.record
        snapshot = await self._snapshot(found.record.session_id)
        return structs.replace(found.record, role=snapshot.role if snapshot else "")

    async def load_transcript(self, session_id: str) -> list[Message] | None:
        if snapshot := await self._snapshot(session_id):
            return snapshot.messages
        # Only a session that has had no turn may lack its snapshot.
        fresh = {r.session_id for r in self._saved.values() if r.checkpoint_version == 0}
        return [] if session_id in fresh else None

    async def save(self, record: ContinuityRecord, token: int, transcript: Transcript) -> None:
        old = self._saved.get(record.identity)
        version = record.checkpoint_version
        kept = old and old.session_id == record.session_id and old.checkpoint_version == version
        if version and not kept:
            messages = [Message(m.role, m.blocks, m.native) for m in await transcript()]
            await self.ask(
                "continuity_store/save_session_snapshot",
                object,
                identity=record.identity,
                session_id=record.session_id,
                generation=record.generation,
                version=version,
                fencing_token=token,
                snapshot=_Stored(msgspec.json.encode(_Snapshot(1, record.role, messages))),
            )
        await self.ask(
            "continuity_store/upsert_continuity_record", object, record=record, fencing_token=token
        )
        self._saved[record.identity] = record

    async def delete(self, identity: str, token: int) -> None:
        deleting = {"identity": identity, "fencing_token": token}
        await self.ask("continuity_store/delete_continuity_record", object, **deleting)
        self._saved.pop(identity, None)

    async def _snapshot(self, session_id: str) -> _Snapshot | None:
        stored = await self.ask(
            "continuity_store/load_session_snapshot", object, session_id=session_id
        )
        if stored is None:
            return None
        try:
            return msgspec.json.decode(msgspec.convert(stored, _Stored).data, type=_Snapshot)
        except msgspec.DecodeError as error:
            raise MobError(
                f"the snapshot of session {session_id} is not one that this mobpack wrote "
                f"({error}); upgrade mobpack, or reset the identity",
                code="continuity_broken",
            ) from None
