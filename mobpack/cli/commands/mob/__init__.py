"""`mobpack mob`."""

import asyncio
import sys
from collections.abc import Awaitable, Callable
from typing import Any

import click

from mobpack.cli.commands.mob import granting
from mobpack.cli.commands.mob.operations import Outcome, command_for
from mobpack.cli.commands.mob.stored import destroy_command, list_command
from mobpack.cli.options import url_option
from mobpack.cli.run_options import split_pairs
from mobpack.server.client import Call
from mobpack_runtime.errors import MobpackError


@click.group()
def mob_command() -> None:
    """Manage a mob and its members: through its server if it has one, or else in the run store.

    \b
    Example:
      mobpack mob spawn release-triage ana --profile analyst
      mobpack mob members release-triage
    """


mob_command.add_command(list_command)
mob_command.add_command(destroy_command)
mob_command.add_command(granting.grant)
mob_command.add_command(granting.grants)
mob_command.add_command(granting.limit)
mob_command.add_command(granting.revoke)
mob_command.add_command(granting.usage)


def operation(action: Callable[..., Awaitable[Outcome]]) -> click.Command:
    command = command_for(action)
    mob_command.add_command(command)
    return command


@operation
async def members(call: Call) -> Outcome:
    """List the members.

    Example: mobpack mob members release-triage
    """
    found = await call("mob/members")
    rows: list[tuple[object, ...]] = [("MEMBER", "PROFILE", "STATE", "TURNS", "WIRED TO", "LABELS")]
    for m in found["members"]:
        state = "busy" if m["busy"] and m["state"] == "active" else m["state"]
        labels = " ".join(f"{name}={value}" for name, value in m["labels"].items())
        rows.append(
            (m["identity"], m["profile"], state, m["turns"], " ".join(m["wired_to"]), labels)
        )
    return found, rows


@operation
@click.argument("identity")
@click.option("--profile", required=True, help="The member's role.")
@click.option("--label", "labels", multiple=True, metavar="K=V", help="Repeatable.")
@click.option("--message", help="Its first message.")
@click.option("--placement", metavar="HOST_ID", help="A bound host to run it on.")
async def spawn(
    call: Call,
    identity: str,
    profile: str,
    labels: tuple[str, ...],
    message: str | None,
    placement: str | None,
) -> Outcome:
    """Add a member.

    Example: mobpack mob spawn release-triage ana --profile analyst --label shift=night
    """
    spec = {
        "identity": identity,
        "profile": profile,
        "labels": split_pairs("--label", labels),
        "initial_message": message,
        "placement": placement,
    }
    return await call("mob/spawn", spec=spec), f"Spawned {identity} ({profile})."


@operation
@click.argument("identity")
async def retire(call: Call, identity: str) -> Outcome:
    """Remove a member, once its turn has settled.

    Example: mobpack mob retire release-triage ana
    """
    gone = await call("mob/retire", identity=identity)
    return gone, f"Retired {identity}." if gone["member"] else f"There was no member {identity}."


@operation
@click.argument("identity")
@click.option("--message", help="Its first message.")
async def respawn(call: Call, identity: str, message: str | None) -> Outcome:
    """Give a member a new session. Its labels and wiring stay.

    Example: mobpack mob respawn release-triage ana
    """
    member = await call("mob/respawn", identity=identity, initial_message=message)
    return member, f"Respawned {identity} as generation {member['generation']}."


@operation
@click.argument("a")
@click.argument("b")
async def wire(call: Call, a: str, b: str) -> Outcome:
    """Let two members write to each other.

    Example: mobpack mob wire release-triage ana ben
    """
    return await call("mob/wire", a=a, b=b), f"{a} and {b} are wired."


@operation
@click.argument("a")
@click.argument("b")
async def unwire(call: Call, a: str, b: str) -> Outcome:
    """Stop two members from writing to each other.

    Example: mobpack mob unwire release-triage ana ben
    """
    return await call("mob/unwire", a=a, b=b), f"{a} and {b} are not wired."


@operation
@click.argument("identity")
@click.argument("text")
@click.option("--wait/--no-wait", default=True, help="Wait for the answer, or only queue it.")
@click.option("--steer", is_flag=True, help="Join the turn under way instead of queueing.")
@click.option("--internal", is_flag=True, help="Reach a member that is not external_addressable.")
@click.option("--model", "-m", help="provider/model or 'rehearsal', for a mob that is not served.")
async def send(
    call: Call, identity: str, text: str, wait: bool, steer: bool, internal: bool
) -> Outcome:
    """Give a member work, and print its answer. A TEXT of '-' is read from standard input.

    Example: mobpack mob send release-triage ana "What changed at 14:00?"
    """
    if text == "-":
        text = sys.stdin.buffer.read().decode("utf-8-sig", errors="surrogateescape")
    sent = await call(
        "mob/send",
        identity=identity,
        content=text,
        handling_mode="steer" if steer else "queue",
        origin="internal" if internal else "external",
    )
    if not wait:
        return sent, f"Queued as {sent['work_ref']}."
    done = await call("mob/wait_work", **sent)
    if done["status"] != "completed":
        status = done["status"]
        raise MobpackError(f"the turn ended as {status}. {done['error']}", code=f"work_{status}")
    return done, done["output"]


@operation
@click.argument("identity")
async def force_cancel(call: Call, identity: str) -> Outcome:
    """End a member's turn at its next boundary. The member stays.

    Example: mobpack mob force-cancel release-triage ana
    """
    ended = await call("mob/force_cancel", identity=identity)
    return ended, f"{identity}'s turn is ending." if ended["canceled"] else f"{identity} is idle."


@operation
@click.argument("identity")
async def history(call: Call, identity: str) -> Outcome:
    """Print a member's transcript.

    Example: mobpack mob history release-triage ana
    """
    messages: list[dict[str, Any]] = []
    while page := (await call("mob/history", identity=identity, start=len(messages)))["messages"]:
        messages += page
    lines = [
        f"{message['role']}: {block.get('text') or block.get('content') or _called(block)}"
        for message in messages
        for block in message["blocks"]
    ]
    return {"messages": messages}, "\n".join(lines)


def _called(block: dict[str, Any]) -> str:
    return f"[{block.get('name', block['type'])}] {block.get('arguments', '')}".strip()


@mob_command.command()
@click.argument("mob")
@click.argument("identity")
@url_option
def attach(mob: str, identity: str, url: str | None) -> None:
    """Watch a member of a served mob. A line steers it; /interrupt ends its turn.

    Example: mobpack mob attach release-triage ana
    """
    from mobpack.cli.commands.mob.attaching import follow

    asyncio.run(follow(mob, identity, url))
