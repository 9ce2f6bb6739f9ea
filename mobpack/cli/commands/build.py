"""`mobpack build`."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import datetime
from pathlib import Path
from typing import Literal

import click

from mobpack.cli.options import PATH, ask_passphrase, signature_options
from mobpack.cli.output import json_option, note, path_argument, print_json, say, size_text
from mobpack.cli.signals import interrupt_on_signals

_QUIET_SECONDS = 0.5
_LOG_SECONDS = 2.0
_LISTED = 20


@contextmanager
def _progress() -> Iterator[Callable[[int, int], None]]:
    """Silent for a short build. Then a bar on a terminal, or a line now and then in a log."""
    on_terminal = sys.stderr.isatty()
    due: float | None = None
    draw: Callable[[int], None] | None = None

    def start_bar(total: int) -> Callable[[int], None]:
        from rich.console import Console
        from rich.progress import Progress

        bar = stack.enter_context(Progress(console=Console(stderr=True), transient=True))
        task = bar.add_task("Packing", total=total)
        return lambda done: bar.update(task, completed=done)

    def report(done: int, total: int) -> None:
        nonlocal due, draw
        now = time.monotonic()
        due = due or now + (_QUIET_SECONDS if on_terminal else _LOG_SECONDS)
        if now < due:
            return
        if on_terminal:
            draw = draw or start_bar(total)
            draw(done)
        else:
            note(f"packing: {size_text(done)} of {size_text(total)}")
        due = now + (0.1 if on_terminal else _LOG_SECONDS)

    with ExitStack() as stack:
        yield report


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
@click.option(
    "-o",
    "--output",
    metavar="PACK",
    type=click.Path(path_type=Path),
    help="The file to write. Default: the folder's name plus .mobpack.",
)
@click.option(
    "--sign", metavar="KEY", type=PATH, help="Sign with this private key: a file, or env:NAME."
)
@signature_options
@click.option(
    "--revision",
    is_flag=True,
    help="Record the folder's git commit in the signature. The pack then needs mobpack 0.2.0.",
)
@click.option(
    "--format",
    "container",
    type=click.Choice(["mobpack", "meerkat"]),
    default="mobpack",
    show_default=True,
    help="meerkat writes the tar.gz that Meerkat reads.",
)
@json_option
def build_command(
    folder: Path,
    output: Path | None,
    sign: str | None,
    signer: str | None,
    expires: datetime | None,
    revision: bool,
    container: Literal["mobpack", "meerkat"],
    as_json: bool,
) -> None:
    """Pack a folder into one file.

    \b
    Example:
      mobpack build team -o team.mobpack --sign me.key
    """
    from mobpack.packs.building import build

    interrupt_on_signals()
    with _progress() as progress:
        report = build(
            folder,
            output or f"{folder.resolve().name}.mobpack",
            sign=sign,
            signer=signer,
            expires=expires,
            revision=revision,
            passphrase=ask_passphrase,
            format=container,
            progress=progress,
        )
    for warning in report.warnings:
        note(f"warning: {warning}")
    left_out = sorted(report.left_out, key=lambda each: each.reason == "cache")
    for each in left_out[:_LISTED]:
        note(f"left out: {each.path} ({each.reason})")
    if len(left_out) > _LISTED:
        note(f"left out: {len(left_out) - _LISTED} more, which --json lists")
    if as_json:
        print_json(report)
        return
    summary = f"{report.name} {report.version}, {report.files:,} files, {size_text(report.size)}"
    say(f"Built {report.path}: {summary}")
    say(f"digest  {report.digest}")
    if report.signed_by:
        say(f"signed  {report.signed_by}")
        if report.revision:
            say(f"source  git {report.revision}")
    else:
        note(f"Not signed yet: mobpack sign {path_argument(report.path)} --key KEY")
