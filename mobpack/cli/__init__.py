"""The `mobpack` command. A command's module is imported only when that command runs."""

import sys
from importlib import import_module

import click

from mobpack.cli.output import note, prepare_streams, print_json
from mobpack_signing.errors import MobpackError

# Section, then command: the module that holds `<command>_command`, and its line in --help.
COMMANDS = {
    "Write a team": {
        "init": ("authoring", "Start a team from a starter."),
        "validate": ("authoring", "Report every problem in a folder or pack."),
        "schema": ("authoring", "Print the JSON Schema of mobpack.toml."),
        "lock": ("lock", "Pin the dependencies of a team's Python tools."),
        "test": ("testing", "Replay a team's recorded cases."),
    },
    "Pack and share it": {
        "build": ("packing", "Pack a folder into one file."),
        "unpack": ("packing", "Write a pack's files to a folder."),
        "inspect": ("inspecting", "Show a pack's team, flows, signers and powers."),
        "diff": ("inspecting", "Show what changed between two packs."),
        "push": ("registry", "Upload a pack to an OCI registry."),
        "pull": ("registry", "Download and verify a pack."),
        "web": ("web", "Build or serve a static site that runs a pack."),
    },
    "Sign and trust": {
        "keygen": ("signing", "Make a signing key."),
        "sign": ("signing", "Add a signature to a pack."),
        "verify": ("signing", "Check a pack's signatures and every byte of it."),
        "trust": ("signing", "Add, revoke or list trusted keys."),
        "allow": ("allowing", "Store, list or withdraw the powers granted to a pack."),
    },
    "Run it": {
        "run": ("running", "Run a pack or a source folder."),
        "runs": ("running", "List stored runs."),
        "resume": ("running", "Carry on with an interrupted run."),
        "retry": ("running", "Go on with a failed run."),
        "cancel": ("running", "End a run for good."),
        "logs": ("running", "Show or follow a run's events."),
    },
    "Host it": {
        "serve": ("serving", "Serve a pack over HTTP, or as an MCP server."),
        "mob": ("mob", "Manage a served or stored mob's members."),
        "host": ("hosting", "Run members for a mob on another machine."),
        "hosts": ("hosting", "Bind, list or revoke member hosts."),
    },
}
_MODULES = {name: entry[0] for section in COMMANDS.values() for name, entry in section.items()}

# What the runtime cannot say, because it also serves pages and programs.
_HINTS = {
    "not_granted": "For a signed pack, `mobpack allow add PACK POWER` stores the grant.",
    "run_not_found": "`mobpack runs` lists them.",
}


def _hint(failure: MobpackError, command: str | None) -> str | None:
    from mobpack.platform.home import is_denied_user_folder

    if is_denied_user_folder(failure.__cause__ or failure.__context__):
        return "To keep mobpack's files elsewhere, set MOBPACK_HOME to a folder that you can write."
    if command == "web":  # a site takes no stored grant
        return None
    return _HINTS.get(failure.code)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        if name not in _MODULES:
            return None
        module = import_module(f"mobpack.cli.{_MODULES[name]}")
        command: click.Command = getattr(module, f"{name}_command")
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in _MODULES and not (args[0].startswith("-") or ctx.resilient_parsing):
            from difflib import get_close_matches

            if close := get_close_matches(args[0], _MODULES, n=1):
                ctx.fail(f"No such command {args[0]!r}. Did you mean {close[0]!r}?")
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, section in COMMANDS.items():
            with formatter.section(title):
                formatter.write_dl([(name, entry[1]) for name, entry in section.items()])

    def invoke(self, ctx: click.Context) -> object:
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
            failure.exit_status, failure.__cause__ = 2, error
        except (KeyboardInterrupt, click.Abort):
            note("Interrupted.")
            sys.exit(130)
        if wants_json:
            print_json({"error": {"code": failure.code, "message": str(failure)}})
        note(f"error: {failure}")
        if hint := _hint(failure, ctx.invoked_subcommand):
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
