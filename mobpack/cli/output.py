"""Printing for every command. Text from packs and models cannot steer the terminal."""

import io
import re
import shlex
import sys
from collections.abc import Sequence

import click

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")


def prepare_streams() -> None:
    """A file or pipe gets UTF-8, as JSON always does. A terminal gets escapes for what it lacks."""
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            encoding = stream.encoding if stream.isatty() else "utf-8"
            stream.reconfigure(encoding=encoding, errors="backslashreplace")


def path_argument(path: object) -> str:
    """A path as it must be typed in a command that we suggest."""
    text = str(path)
    return shlex.quote(f"./{text}" if text.startswith("-") else text)


def printable(text: str) -> str:
    """Show control characters as escapes, keeping line breaks and tabs."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def say(text: str = "") -> None:
    """A result, on stdout."""
    click.echo(printable(text))


def note(text: str = "") -> None:
    """Progress or a warning, on stderr."""
    click.echo(printable(text), err=True)


def print_json(document: object) -> None:
    import msgspec

    try:
        click.echo(msgspec.json.format(msgspec.json.encode(document), indent=2))
    except UnicodeEncodeError:  # a file's name that is not UTF-8, which only an escape can hold
        import json

        click.echo(json.dumps(msgspec.to_builtins(document), indent=2))


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    cells = [[" ".join(printable(str(cell)).split()) for cell in row] for row in [header, *rows]]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        click.echo("  ".join(map(str.ljust, row, widths)).rstrip())
