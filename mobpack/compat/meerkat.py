"""The dialect of meerkat-sdk: methods named `mob/...`."""

import os
import re
import uuid
from argparse import Namespace
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec import Struct

from mobpack.api.mobs import Storage
from mobpack.compat import meerkat_shapes as shapes
from mobpack.compat.agent_events import AgentStream
from mobpack.compat.dialect import (
    Dialect,
    Given,
    Handler,
    Json,
    content_of,
    handles,
    present,
    status_of,
    text_of,
)
from mobpack.compat.stdio import Peer
from mobpack.platform.home import user_folder
from mobpack_runtime.agent.tools import CallContext, Tool, ToolError
from mobpack_runtime.engine.hooks import Hooks, MemberBuild
from mobpack_runtime.engine.setup import MobOptions
from mobpack_runtime.errors import InputError, MobpackError, RefusedError
from mobpack_runtime.rpc.connection import Fault, fault_of
from mobpack_runtime.rpc.defining import DEFINED_PREFIX
from mobpack_runtime.state.ids import new_id
from mobpack_runtime.store.memory import MemoryStore

CONTRACT_VERSION = "0.9.6"
_NAME = re.compile(r"\w[\w.-]{0,63}")
_TYPED_ERRORS = (-32025, -32026, -32027, -32028)
_METHODS: dict[str, Handler] = {}


def realm_storage(arguments: Namespace) -> Storage:
    """Mobs are kept only if the client names a realm or a folder. Raises InputError."""
    realm, root = arguments.realm, arguments.state_root
    if arguments.isolated or arguments.realm_backend == "memory" or not (realm or root):
        return MemoryStore()
    if realm and not _NAME.fullmatch(realm):
        raise InputError("a realm's name has up to 64 letters, digits, '.', '_' and '-'")
    return Path(root or user_folder("data") / "realms") / f"{realm or 'default'}.sqlite3"


class _ClientTool(Struct):
    name: str
    description: str
    input_schema: Json


class _ToolAnswer(Struct):
    content: Any = ""
    is_error: bool = False


class _Edge(Struct):
    a: str
    b: str


class Meerkat(Dialect):
    methods = _METHODS

    def __init__(self, peer: Peer) -> None:
        super().__init__(peer)
        self.tools: dict[str, Tool] = {}
        self.streams: dict[str, AgentStream] = {}

    async def open(self, storage: Storage) -> None:
        """Raises MobpackError."""

        async def client_tools(_: MemberBuild) -> dict[str, list[Tool]]:
            return {"callback": list(self.tools.values())}

        await self.connect(storage, Hooks(external_tools=client_tools), MobOptions())

    async def dispatch(self, name: str, params: Json) -> object:
        # Not sooner, because a revived member must get the tools of the client's handshake.
        if name == "mob/list" and self.connection is not None:
            runtime = self.connection.runtime
            for key, _ in await runtime.store.scan(DEFINED_PREFIX):
                # It may be destroyed, driven by another process, or no longer allowed.
                with suppress(InputError, RefusedError):
                    mob = await runtime.mob(key.removeprefix(DEFINED_PREFIX))
                    await runtime.open_mob(mob.team, mob.id)
        return await super().dispatch(name, params)

    def fault(self, error: MobpackError) -> Fault:
        number, data = fault_of(error)
        if number in _TYPED_ERRORS:
            del data["code"]
        return number, data

    async def of_member(self, method: str, p: Given, **more: object) -> Any:
        return await self.call(method, mob_id=p["mob_id"], identity=p["agent_identity"], **more)


@handles(_METHODS, "initialize")
async def initialize(g: Meerkat, _: Given) -> object:
    version = os.environ.get("MOBPACK_MEERKAT_VERSION") or CONTRACT_VERSION
    return {"contract_version": version, "methods": sorted(g.methods)}


@handles(_METHODS, "capabilities/get")
async def capabilities(g: Meerkat, _: Given) -> object:
    return {"capabilities": []}


@handles(_METHODS, "tools/register")
async def register_tools(g: Meerkat, p: Given) -> object:
    def bound(tool: _ClientTool) -> Tool:
        async def run(arguments: Json, _: CallContext) -> object:
            call = {"name": tool.name, "arguments": arguments}
            answer = await g.peer.ask("tool/execute", call, _ToolAnswer)
            if answer.is_error:
                raise ToolError(str(answer.content))
            return answer.content

        return Tool(tool.name, tool.description, tool.input_schema, run)

    tools = p.typed("tools", list[_ClientTool])
    g.tools.update({tool.name: bound(tool) for tool in tools})
    return {"registered": len(tools)}


@handles(_METHODS, "mob/create")
async def create(g: Meerkat, p: Given) -> object:
    definition = p.typed("definition", Json)
    name = str(definition.get("id", ""))
    made = await g.call(
        "mob/define", definition=definition, name=name if _NAME.fullmatch(name) else None
    )
    return {"mob_id": made["mob_id"], "claim_token": new_id()}


@handles(_METHODS, "mob/list")
async def list_mobs(g: Meerkat, _: Given) -> object:
    return await g.call("mob/list")


@handles(_METHODS, "mob/status")
async def status(g: Meerkat, p: Given) -> object:
    return await g.call("mob/status", mob_id=p["mob_id"])


@handles(_METHODS, "mob/lifecycle")
async def lifecycle(g: Meerkat, p: Given) -> object:
    await g.call("mob/lifecycle", mob_id=p["mob_id"], action=p["action"])
    return {"mob_id": p["mob_id"], "action": p["action"], "ok": True}


@handles(_METHODS, "mob/spawn")
async def spawn(g: Meerkat, p: Given) -> object:
    member = await g.call("mob/spawn", mob_id=p["mob_id"], spec=shapes.spec_of(p))
    return {"mob_id": p["mob_id"], **shapes.reference(p["mob_id"], member["identity"])}


@handles(_METHODS, "mob/spawn_many")
async def spawn_many(g: Meerkat, p: Given) -> object:
    def entry(result: Json) -> Json:
        if "code" in result:
            failure = {"cause": shapes.cause_of(result), "message": result["message"]}
            return {"status": "failed", "result": failure}
        return {"status": "spawned", "result": shapes.reference(p["mob_id"], result["identity"])}

    specs = [shapes.spec_of(spec) for spec in p.typed("specs", list[Json])]
    spawned = await g.call("mob/spawn_many", mob_id=p["mob_id"], specs=specs)
    return {"results": [entry(result) for result in spawned["results"]]}


@handles(_METHODS, "mob/members", "mob/list_members_matching")
async def members(g: Meerkat, p: Given) -> object:
    wanted, mob_id = Given(p.get("filter", {})), p["mob_id"]
    found = await g.call(
        "mob/find_members",
        mob_id=mob_id,
        labels=wanted.get("labels"),
        profile=wanted.get("role"),
        state=wanted.get("status"),
    )
    return {"mob_id": mob_id, "members": [shapes.listed(mob_id, m) for m in found["members"]]}


@handles(_METHODS, "mob/ensure_member")
async def ensure_member(g: Meerkat, p: Given) -> object:
    mob_id, spec = p["mob_id"], shapes.spec_of(p["spec"])
    try:
        await g.call("mob/spawn", mob_id=mob_id, spec=spec)
    except InputError as error:
        if error.code != "member_already_exists":
            raise
        member = await g.call("mob/ensure_member", mob_id=mob_id, spec=spec)
        return {"outcome": {"existed": shapes.listed(mob_id, member)}}
    return {"outcome": {"spawned": shapes.reference(mob_id, spec["identity"])}}


@handles(_METHODS, "mob/reconcile")
async def reconcile(g: Meerkat, p: Given) -> object:
    mob_id, options = p["mob_id"], Given(p.get("options", {}))
    specs = [shapes.spec_of(spec) for spec in p.typed("desired", list[Json], [])]
    report = await g.call(
        "mob/reconcile", mob_id=mob_id, specs=specs, retire_stale=options.get("retire_stale")
    )
    for group in "retained", "retired":
        report[group] = [member["identity"] for member in report[group]]
    report["spawned"] = [shapes.reference(mob_id, m["identity"]) for m in report["spawned"]]
    report["failures"] = [
        {
            "agent_identity": failure["identity"],
            "stage": "spawn" if failure["identity"] in report["desired"] else "retire",
            "error": {"code": shapes.cause_of(failure), "message": failure["message"]},
        }
        for failure in report["failures"]
    ]
    return {"report": report}


async def _status(g: Meerkat, mob_id: str, identity: str) -> Json:
    found = await g.call("member/status", mob_id=mob_id, identity=identity)
    member = found["member"]
    return present(
        **shapes.reference(mob_id, identity),
        **status_of(found),
        current_session_id=shapes.session_uuid(member["session_id"]),
        kickoff=member["kickoff"] and {"phase": member["kickoff"]},
    )


@handles(_METHODS, "mob/member_status")
async def member_status(g: Meerkat, p: Given) -> object:
    return await _status(g, p["mob_id"], p["agent_identity"])


@handles(_METHODS, "mob/wait_kickoff")
async def wait_kickoff(g: Meerkat, p: Given) -> object:
    mob_id, names = p["mob_id"], p.get("member_ids")
    ended = await g.call("mob/wait_kickoff", mob_id=mob_id, identities=names, timeout=p.seconds())
    return {"members": [await _status(g, mob_id, m["identity"]) for m in ended["members"]]}


@handles(_METHODS, "mob/wait_ready")
async def wait_ready(g: Meerkat, p: Given) -> object:
    """There is nothing to wait for: a member joins the roster only once it can take work."""
    mob_id, names = p["mob_id"], p.typed("member_ids", list[str], [])
    if not names:
        names = [m["identity"] for m in (await g.call("mob/members", mob_id=mob_id))["members"]]
    return {"members": [await _status(g, mob_id, name) for name in names]}


@handles(_METHODS, "mob/member_send")
async def member_send(g: Meerkat, p: Given) -> object:
    mode = p.get("handling_mode", "queue")
    p.refuse("idempotency_key")
    await g.of_member("mob/send", p, content=content_of(p["content"]), handling_mode=mode)
    member = shapes.reference(p["mob_id"], p["agent_identity"])
    return {"mob_id": p["mob_id"], **member, "handling_mode": mode}


@handles(_METHODS, "mob/append_system_context")
async def append_system_context(g: Meerkat, p: Given) -> object:
    key = p.get("idempotency_key")
    added = await g.of_member("member/append_context", p, text=p["text"], idempotency_key=key)
    outcome = "applied" if added["applied"] else "duplicate"
    return {"mob_id": p["mob_id"], "agent_identity": p["agent_identity"], "status": outcome}


@handles(_METHODS, "mob/retire")
async def retire(g: Meerkat, p: Given) -> object:
    await g.of_member("mob/retire", p)
    return {"retired": True}


@handles(_METHODS, "mob/respawn")
async def respawn(g: Meerkat, p: Given) -> object:
    await g.of_member("mob/respawn", p, initial_message=text_of(p.get("initial_message")))
    member = shapes.reference(p["mob_id"], p["agent_identity"])
    return {"status": "completed", "receipt": {"identity": p["agent_identity"], **member}}


@handles(_METHODS, "mob/force_cancel")
async def force_cancel(g: Meerkat, p: Given) -> object:
    return {"cancelled": (await g.of_member("mob/force_cancel", p))["canceled"]}


@handles(_METHODS, "mob/hard_cancel_member")
async def hard_cancel(g: Meerkat, p: Given) -> object:
    return {"cancelled": (await g.of_member("mob/hard_cancel", p))["canceled"]}


@handles(_METHODS, "mob/wire")
async def wire(g: Meerkat, p: Given) -> object:
    await g.call("mob/wire", mob_id=p["mob_id"], a=p["member"], b=shapes.local_peer(p))
    return {"wired": True}


@handles(_METHODS, "mob/unwire")
async def unwire(g: Meerkat, p: Given) -> object:
    await g.call("mob/unwire", mob_id=p["mob_id"], a=p["member"], b=shapes.local_peer(p))
    return {"unwired": True}


@handles(_METHODS, "mob/wire_members_batch")
async def wire_batch(g: Meerkat, p: Given) -> object:
    pairs = [(min(e.a, e.b), max(e.a, e.b)) for e in p.typed("edges", list[_Edge])]
    wired = (await g.call("mob/wire_many", mob_id=p["mob_id"], edges=pairs))["wired"]
    old = sorted({*pairs} - {(edge["a"], edge["b"]) for edge in wired})
    return {"requested": len(pairs), "wired": wired, "already_wired": [_Edge(*e) for e in old]}


@handles(_METHODS, "mob/submit_work")
async def submit_work(g: Meerkat, p: Given) -> object:
    p.refuse("injected_context", "transient_turn_context")
    member, work_ref = shapes.referred(p), p.get("work_ref") or str(uuid.uuid4())
    content = content_of(p["content"])
    await g.call("mob/send", **member, content=content, origin=p.get("origin"), work_ref=work_ref)
    return {"mob_id": member["mob_id"], "work_ref": work_ref, "member_ref": p["member_ref"]}


@handles(_METHODS, "mob/cancel_work")
async def cancel_work(g: Meerkat, p: Given) -> object:
    await g.call("mob/cancel_work", mob_id=p["mob_id"], work_ref=p["work_ref"])
    return {"mob_id": p["mob_id"], "ok": True}


@handles(_METHODS, "mob/cancel_all_work")
async def cancel_all_work(g: Meerkat, p: Given) -> object:
    await g.call("mob/cancel_all_work", **(member := shapes.referred(p)))
    return {"mob_id": member["mob_id"], "ok": True}


@handles(_METHODS, "mob/spawn_helper", "mob/fork_helper")
async def helper(g: Meerkat, p: Given) -> object:
    shapes.refuse_unsupported(p)
    label, most = p.typed("result_label", str), max(p.typed("max_text_bytes", int), 0)
    done = await g.call(
        "member/ask_helper",
        mob_id=p["mob_id"],
        prompt=p["prompt"],
        identity=p.get("agent_identity"),
        profile=p.get("role_name"),
        model=p.get("model_override"),
        launch_mode=shapes.fork_of(p) if "source_member_id" in p else None,
    )
    member, usage = done["member"], done["usage"]
    text = done["output"].encode()[:most].decode(errors="ignore")
    outcome = "completed" if text == done["output"] else "completed_truncated"
    return {
        **shapes.reference(p["mob_id"], member["identity"]),
        "output": text,
        "tokens_used": member["tokens_used"],
        "session_id": shapes.session_uuid(member["session_id"]),
        "turns": usage.get("model_calls", 0),
        "tool_calls": usage.get("tool_calls", 0),
        "usage": {name: usage.get(name, 0) for name in ("input_tokens", "output_tokens")},
        "bounded_result": {"label": label, "status": outcome, "text": text},
    }


@handles(_METHODS, "mob/member_history")
async def member_history(g: Meerkat, p: Given) -> object:
    start = p.get("from_index", 0)
    member = await g.of_member("mob/member", p)
    found = await g.of_member("mob/history", p, start=start, limit=p.get("limit") or None)
    start = min(start, found["total"])
    end = start + len(found["messages"])
    page = present(
        from_index=start,
        message_count=found["total"],
        messages=[shapes.history_row(message) for message in found["messages"]],
        complete=end == found["total"],
        next_index=end if end < found["total"] else None,
    )
    provenance = "host_claimed" if member["host"] else "controlling_host_verified"
    return present(
        generation=member["generation"], provenance=provenance, page=page, placement=member["host"]
    )


@handles(_METHODS, "mob/flows")
async def flows(g: Meerkat, p: Given) -> object:
    team = await g.call("mob/info", mob_id=p["mob_id"])
    return {"mob_id": p["mob_id"], "flows": list(team["flows"])}


@handles(_METHODS, "mob/flow_run", "mob/run")
async def run(g: Meerkat, p: Given) -> object:
    given = {"flow": p.get("flow_id"), "prompt": p.get("prompt"), "params": p.get("params")}
    return await g.call("mob/run", mob_id=p["mob_id"], **given)


@handles(_METHODS, "mob/flow_status", "mob/run_result")
async def flow_status(g: Meerkat, p: Given) -> object:
    return {"run": await g.run_in(p["mob_id"], p["run_id"])}


@handles(_METHODS, "mob/flow_cancel")
async def flow_cancel(g: Meerkat, p: Given) -> object:
    if await g.run_in(p["mob_id"], p["run_id"]) is None:
        raise InputError("this mob has no such run", code="run_not_found")
    return {"canceled": (await g.call("run/cancel", run_id=p["run_id"]))["status"] == "canceled"}


@handles(_METHODS, "mob/events")
async def events(g: Meerkat, p: Given) -> object:
    after, limit = p.get("after_cursor"), p.get("limit")
    return await g.call("mob/events", mob_id=p["mob_id"], after=after, limit=limit)


@handles(_METHODS, "mob/grant_scopes")
async def grant_scopes(g: Meerkat, p: Given) -> object:
    given = {name: p[name] for name in ("mob_id", "principal", "scopes")}
    added = await g.call("grant/add", **given, expires_at_ms=p.get("expires_at_ms"))
    return {"record": added["grant"]}


@handles(_METHODS, "mob/revoke_scopes")
async def revoke_scopes(g: Meerkat, p: Given) -> object:
    principal, scopes = p["principal"], p.get("scopes")
    return await g.call("grant/revoke", mob_id=p["mob_id"], principal=principal, scopes=scopes)


@handles(_METHODS, "mob/grants")
async def grants(g: Meerkat, p: Given) -> object:
    return await g.call("grant/list", mob_id=p["mob_id"])


@handles(_METHODS, "mob/bind_host")
async def bind_host(g: Meerkat, p: Given) -> object:
    return await g.call("host/bind", descriptor=p["descriptor"])


@handles(_METHODS, "mob/revoke_host")
async def revoke_host(g: Meerkat, p: Given) -> object:
    return await g.call("host/revoke", host_id=p["host_id"])


@handles(_METHODS, "mob/hosts")
async def hosts(g: Meerkat, _: Given) -> object:
    return await g.call("host/list")


@handles(_METHODS, "mob/route_installs")
async def route_installs(g: Meerkat, p: Given) -> object:
    return await g.call("host/route_installs", mob_id=p["mob_id"])


@handles(_METHODS, "mob/stream_open")
async def stream_open(g: Meerkat, p: Given) -> object:
    stream = AgentStream(g, p.get("agent_identity"), shapes.session_uuid)
    await stream.open(p["mob_id"])
    g.streams[stream.id] = stream
    g.in_background(_push(g, stream, p["mob_id"], attributed="agent_identity" not in p))
    return {"stream_id": stream.id, "opened": True}


@handles(_METHODS, "mob/stream_close")
async def stream_close(g: Meerkat, p: Given) -> object:
    if stream := g.streams.pop(p.typed("stream_id", str), None):
        await g.peer.notify("mob/stream_end", {"stream_id": stream.id, "outcome": "explicit_close"})
        await stream.close()
    return {"closed": True}


async def _push(g: Meerkat, stream: AgentStream, mob_id: str, *, attributed: bool) -> None:
    sequence = 0
    ending: Json = {"outcome": "remote_end"}
    try:
        async for batch in stream.batches():
            for speaker, at, payload in batch:
                if stream.id not in g.streams:
                    return
                sequence += 1
                event: Json = {
                    "event_id": str(uuid.uuid4()),
                    "source": {"type": "session", "session_id": speaker.session_id},
                    "seq": sequence,
                    "timestamp_ms": at,
                    "mob_id": mob_id,
                    "payload": payload,
                }
                if attributed:
                    source = {"identity": speaker.identity, "generation": speaker.generation}
                    event = {"source": source, "role": speaker.role, "envelope": event}
                notice = {"stream_id": stream.id, "sequence": sequence, "event": event}
                await g.peer.notify("mob/stream_event", notice)
    except MobpackError as error:
        failure = {"code": error.code, "message": str(error)}
        ending = {"outcome": "terminal_error", "error": failure}
    if g.streams.pop(stream.id, None):
        await stream.close()
        await g.peer.notify("mob/stream_end", {"stream_id": stream.id, **ending})
