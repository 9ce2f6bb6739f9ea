"""`mobpack diff`."""

from collections.abc import Callable
from typing import TypeVar

import click

from mobpack.cli.options import PATH
from mobpack.cli.output import json_option, print_json, say
from mobpack.cli.pack_display import (
    describe_power,
    describe_signer,
    describe_value,
    print_line,
    print_section,
)
from mobpack.packs.inspection import PackDiff, diff
from mobpack.packs.inspection.changes import Changes

T = TypeVar("T")


@click.command("diff")
@click.argument("before", metavar="A", type=PATH)
@click.argument("after", metavar="B", type=PATH)
@json_option
def diff_command(before: str, after: str, as_json: bool) -> None:
    """Show what changed from pack or folder A to B, new powers first.

    \b
    Example:
      mobpack diff team-1.0.mobpack team-1.1.mobpack
    """
    changes = diff(before, after)
    if as_json:
        print_json(changes)
    else:
        _show_diff(changes)


def _marked(changes: Changes[T], describe: Callable[[T], str]) -> list[str]:
    groups = {"+": changes.added, "~": changes.changed, "-": changes.removed}
    return [f"{mark} {describe(item)}" for mark, items in groups.items() for item in items]


def _show_diff(changes: PackDiff) -> None:
    for label, side in (("A", changes.before), ("B", changes.after)):
        print_line(f"{label}: {side.name} {side.version}, {side.digest}")
        for error in side.errors:
            print_line(f"  error: {error}")
    if not (changes.signers or changes.files):
        say("\nNo differences.")
        return
    powers = _marked(changes.powers, lambda use: describe_power(use.power, use.uses))
    print_section("NEW POWERS" if changes.powers.added else "Powers", powers, "no change")
    print_section("Signers", _marked(changes.signers, describe_signer), "no change")
    print_section("Dependencies", _marked(changes.packages, str))
    prompts = []
    for prompt in changes.prompts:
        prompts.append(prompt.location)
        prompts += [f"  {line}" for line in prompt.lines]
    print_section("Prompts", prompts)
    settings = [
        f"{setting.location}: {describe_value(setting.before)} -> {describe_value(setting.after)}"
        for setting in changes.settings
    ]
    print_section("Settings", settings)
    print_section("Files", _marked(changes.files, str))
