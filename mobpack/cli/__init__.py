"""The `mobpack` command. A command's module is imported only when that command runs."""

import os
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Any

import click

from mobpack.cli.output import note, prepare_streams, print_json
from mobpack_signing.errors import MobpackError

# Section, then command: its line in --help. `commands/NAME.py` holds `NAME_command`.
COMMANDS = {
    "Write a team": {
        "init": "Start a team from a starter.",
        "validate": "Report every problem in a folder or pack.",
        "schema": "Print the JSON Schema of mobpack.toml.",
        "lock": "Pin the dependencies of a team's Python tools.",
        "test": "Replay a team's recorded cases.",
        "eval": "Measure a team on real models, or compare two.",
    },
    "Pack and share it": {
        "build": "Pack a folder into one file.",
        "unpack": "Write a pack's files to a folder.",
        "inspect": "Show a pack's team, flows, signers and powers.",
        "diff": "Show what changed between two packs.",
        "push": "Upload a pack to an OCI registry.",
        "pull": "Download and verify a pack.",
        "web": "Build or serve a static site that runs a pack.",
    },
    "Sign and trust": {
        "keygen": "Make a signing key.",
        "sign": "Add a signature to a pack.",
        "verify": "Check a pack's signatures and every byte of it.",
        "trust": "Add, revoke or list trusted keys.",
        "allow": "Store, list or withdraw the powers granted to a pack.",
    },
    "Run it": {
        "run": "Run a pack or a source folder.",
        "chat": "Talk with a team.",
        "runs": "List stored runs.",
        "resume": "Carry on with an interrupted run.",
        "retry": "Go on with a failed run.",
        "cancel": "End a run for good.",
        "logs": "Show or follow a run's events.",
        "files": "List a run's files, or write them into a folder.",
        "rm": "Remove runs that have ended.",
        "prune": "Remove old runs, and trim the caches.",
    },
    "Host it": {
        "serve": "Serve a pack over HTTP, or as an MCP server.",
        "mob": "List or destroy mobs, and manage their members.",
        "host": "Run members for a mob on another machine.",
        "hosts": "Bind, list or revoke member hosts.",
    },
}
_NAMES = [name for section in COMMANDS.values() for name in section]


class _Commands(click.Group):
    def main(self, args: Sequence[str] | None = None, *rest: Any, **options: Any) -> Any:
        # On Windows click would expand $NAME, %NAME% and * in every word, even in a prompt.
        # Only `test` takes a list of files, for which the shells there expand no pattern.
        if sys.platform == "win32" and args is None and sys.argv[1:2] != ["test"]:
            args = [
                os.path.expanduser(word) if word.startswith(("~/", "~\\")) else word  # noqa: PTH111
                for word in sys.argv[1:]
            ]
        return super().main(args, *rest, **options)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_NAMES)

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        if name not in _NAMES:
            return None
        from mobpack.platform.collecting import lasting_imports

        with lasting_imports():
            module = import_module(f"mobpack.cli.commands.{name}")
        command: click.Command = getattr(module, f"{name}_command")
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in _NAMES and not (args[0].startswith("-") or ctx.resilient_parsing):
            from difflib import get_close_matches

            if close := get_close_matches(args[0], _NAMES, n=1):
                ctx.fail(f"No such command {args[0]!r}. Did you mean {close[0]!r}?")
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, section in COMMANDS.items():
            with formatter.section(title):
                formatter.write_dl(list(section.items()))

    def invoke(self, ctx: click.Context) -> object:
        from mobpack.platform.aiohttp_import import note_only_user

        note_only_user()
        prepare_streams()
        wants_json = "--json" in ctx.args
        try:
            return super().invoke(ctx)
        except MobpackError as error:
            failure = error
        except BrokenPipeError:
            raise  # click ends quietly when the reader has gone
        except OSError as error:
            where = f"{error.filename}: " if error.filename else ""
            failure = MobpackError(f"{where}{error.strerror or error}", code="os_error")
            failure.exit_status = 2
            failure.__cause__ = error
        except (KeyboardInterrupt, click.Abort):
            note("Interrupted.")
            sys.exit(130)
        from mobpack.cli.remedies import explain, hint_for

        message = explain(failure)
        if wants_json:
            print_json({"error": {**failure.facts, "code": failure.code, "message": message}})
        note(f"error: {message}")
        if hint := hint_for(failure, ctx.invoked_subcommand):
            note(hint)
        sys.exit(failure.exit_status)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="mobpack")
def main() -> None:
    """Pack a team of LLM agents into one signed file, and run it.

    \b
    Example:
      mobpack init team
      mobpack run team --model rehearsal --prompt "Checkout errors doubled"
    """
