"""The data of meerkat-sdk, to and from the table's."""

from typing import Any

from mobpack.compat.agent_events import arguments_of
from mobpack.compat.dialect import Given, Json, present, text_of
from mobpack_runtime.errors import InputError
from mobpack_runtime.store.blobs import BLOB_SCHEME

_UUID_HEAD = "00000000-0000-4000-8000-"  # our twelve digits complete it
_NO_TIME = "1970-01-01T00:00:00Z"  # a transcript keeps none, but the client demands one

# The client raises on any other cause.
_CAUSES = (
    "profile_not_found",
    "member_not_found",
    "member_already_exists",
    "not_externally_addressable",
    "invalid_transition",
    "stale_fence_token",
)


def session_uuid(session_id: str) -> str:
    return _UUID_HEAD + session_id


def reference(mob_id: str, identity: str) -> Json:
    return {"agent_identity": identity, "member_ref": f"{mob_id}/{identity}"}


def referred(given: Given) -> Json:
    mob_id, _, identity = given.typed("member_ref", str).partition("/")
    return {"mob_id": mob_id, "identity": identity}


def local_peer(given: Given) -> Any:
    peer = Given(given["peer"])
    peer.refuse("external")
    return peer["local"]


def fork_of(given: Given) -> Json:
    context = Given(given.get("fork_context", {"type": "full_history"}))
    last = context["count"] if context["type"] != "full_history" else None
    return {"mode": "fork", "source": given["source_member_id"], "last_messages": last}


def refuse_unsupported(given: Given) -> None:
    given.refuse(
        "binding", "shell_env", "inherited_tool_filter", "override_profile", "auth_binding"
    )
    if given.get("backend", "session") != "session":
        given.refuse("backend")
    if "resume_from_role" in given:
        raise InputError("a role changes only at its host's boot", code="invalid_params")


def spec_of(spec: object) -> Json:
    given = Given(spec)
    refuse_unsupported(given)
    launch = Given(given.get("launch_mode", {"mode": "fresh"}))
    mode = fork_of(launch) if launch["mode"] == "fork" else {"mode": launch["mode"]}
    if launch["mode"] == "resume":
        mode["session_id"] = launch.typed("bridge_session_id", str).removeprefix(_UUID_HEAD)
    same = "labels runtime_mode additional_instructions context tool_access_policy placement"
    return present(
        identity=given["agent_identity"],
        profile=given["profile"],
        initial_message=text_of(given.get("initial_message")),
        model=given.get("model_override"),
        launch_mode=mode,
        **{name: given.get(name) for name in same.split()},
    )


def listed(mob_id: str, member: Json) -> Json:
    return present(
        **reference(mob_id, member["identity"]),
        role=member["profile"],
        runtime_mode=member["runtime_mode"],
        status=member["state"],
        is_final=member["state"] == "broken",
        wired_to=member["wired_to"],
        labels=member["labels"],
        error=member["error"],
    )


def cause_of(failure: Json) -> str:
    return failure["code"] if failure["code"] in _CAUSES else "internal"


def history_row(message: Json) -> Json:
    blocks: list[Json] = message["blocks"]
    if message["role"] == "tool":
        results = [
            {"tool_use_id": b["call_id"], "content": b["content"], "is_error": "is_error" in b}
            for b in blocks
        ]
        return {"role": "tool_results", "created_at": _NO_TIME, "results": results}
    if message["role"] == "user":
        only_text = all(block["type"] == "text" for block in blocks)
        content = "".join(b["text"] for b in blocks) if only_text else [*map(_input, blocks)]
        return {"role": "user", "created_at": _NO_TIME, "content": content}
    calls = any(block["type"] == "tool_call" for block in blocks)
    return {
        "role": "block_assistant",
        "created_at": _NO_TIME,
        "stop_reason": "tool_use" if calls else "end_turn",
        "blocks": [*map(_output, blocks)],
    }


def _input(block: Json) -> Json:
    if block["type"] == "text":
        return block
    blob_id = block.get("path", "").removeprefix(BLOB_SCHEME)
    media_type = block.get("media_type", "")
    return {"type": "image", "media_type": media_type, "source": "blob", "blob_id": blob_id}


def _output(block: Json) -> Json:
    if block["type"] != "tool_call":
        return {"block_type": block["type"], "data": {"text": block.get("text", "")}}
    data = {"id": block["id"], "name": block["name"], "args": arguments_of(block)}
    return {"block_type": "tool_use", "data": data}
