"""What was said before. It is read from the mob's own runs, so it is removed with them."""

import textwrap

import msgspec
from msgspec import Struct

from mobpack.cli.output import note
from mobpack_runtime.mob.runtime import Runtime
from mobpack_runtime.state.summaries import stored_summaries

_MESSAGES_RECALLED = 200
_EXCHANGES_SHOWN = 3
_CHARS_SHOWN = 600


class Said(Struct, frozen=True):
    run_id: str
    started_at: str
    text: str


async def earlier_messages(runtime: Runtime, mob_id: str, input_name: str) -> list[Said]:
    """Oldest first."""
    runs = [run for run in await stored_summaries(runtime.store) if run.mob_id == mob_id]
    runs.sort(key=lambda run: run.first_cursor)
    mob = await runtime.look_at(mob_id)
    messages = []
    for run in runs[-_MESSAGES_RECALLED:]:
        for event in await mob.events(after=run.first_cursor - 1, limit=1):
            kind = event["kind"]
            if kind["type"] == "flow_started" and not kind["parent_budget"]:
                text = kind["params"].get(input_name)
                if isinstance(text, str):
                    messages.append(Said(run.run_id, run.started_at, text))
    return messages


async def show_last_exchanges(runtime: Runtime, messages: list[Said]) -> None:
    note(f"You left off on {messages[-1].started_at[:16].replace('T', ' at ')} UTC:")
    for said in messages[-_EXCHANGES_SHOWN:]:
        report = await runtime.runs.get(said.run_id)
        if report.status != "completed":
            reply = f"({'not finished' if report.ended_at is None else report.status})"
        elif isinstance(report.result, str):
            reply = report.result
        else:
            reply = msgspec.json.encode(report.result).decode()
        note(f"> {_shortened(said.text)}")
        note(textwrap.indent(_shortened(reply), "  "))
    note()


def _shortened(text: str) -> str:
    return text if len(text) <= _CHARS_SHOWN else f"{text[:_CHARS_SHOWN]}..."
