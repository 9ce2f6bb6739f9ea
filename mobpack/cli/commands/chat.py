"""`mobpack chat`."""

import sys
from pathlib import Path

import click

from mobpack.api.forms import wait_for
from mobpack.api.mobs import open_runtime, open_team
from mobpack.api.models import id_to_store
from mobpack.api.runs import host_for
from mobpack.cli.chat.attachments import Attachments
from mobpack.cli.chat.conversation import Conversation
from mobpack.cli.chat.delivery import Delivery
from mobpack.cli.options import PATH, trust_options
from mobpack.cli.output import note
from mobpack.cli.run_files import paths_by_input
from mobpack.cli.run_options import allow_option, limit_option, output_options, split_pairs
from mobpack.cli.signals import interrupt_on_signals
from mobpack_runtime.limits.runs import Limits
from mobpack_runtime.runs.service import RunRequest
from mobpack_runtime.runs.typed_params import typed_params
from mobpack_runtime.store.memory import MemoryStore
from mobpack_signing.trust import TrustPolicy

_PASSING_MOB = "chat"  # in a store of its own, which ends with the command


@click.command()
@click.argument("pack", type=PATH)
@click.option("--mob", metavar="NAME", help="Store the chat, to carry on with it later.")
@click.option("--flow", help="The flow that each message runs. Default: main, or the only one.")
@click.option("--param", "params", multiple=True, metavar="K=V", help="An input of every message.")
@click.option("--file", "files", multiple=True, metavar="NAME=PATH", help="Attach a file.")
@output_options
@click.option("--model", "-m", help="provider/model for all members, 'local' or 'rehearsal'.")
@allow_option
@limit_option
@trust_options
def chat_command(
    pack: str,
    mob: str | None,
    flow: str | None,
    params: tuple[str, ...],
    files: tuple[str, ...],
    output: Path | None,
    overwrite: bool,
    model: str | None,
    allow: tuple[str, ...],
    limits: Limits,
    trust: TrustPolicy,
) -> None:
    """Talk with a team. Ctrl-C stops a turn, and Ctrl-D leaves.

    \b
    Example:
      mobpack chat team.mobpack --mob desk
    """
    texts = split_pairs("--param", params)
    storage = MemoryStore() if mob is None else None
    host = host_for({"allow": allow, "limits": limits, "trust": trust, "storage": storage})

    async def chat() -> int:
        async with open_team(pack, trust) as team, open_runtime(host) as runtime:
            for warning in team.pack.warnings if team.pack else ():
                note(f"warning: {warning}")
            request = RunRequest(
                flow=flow,
                params=typed_params(team.input_schema, texts),
                model=id_to_store(model),
                mob=_PASSING_MOB if mob is None else mob,
            )
            conversation = Conversation(
                runtime,
                team,
                request,
                attachments=Attachments(team, paths_by_input(files)),
                delivery=Delivery(output, overwrite=overwrite, is_stored=mob is not None),
                is_kept=mob is not None,
            )
            return await conversation.hold()

    interrupt_on_signals()
    sys.exit(wait_for(chat()))
