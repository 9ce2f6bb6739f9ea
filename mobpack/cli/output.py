"""Printing for every command. Text from packs and models cannot steer a terminal."""

import io
import re
import sys
from collections.abc import Sequence

import click

from mobpack.platform import quoting

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")


def prepare_streams() -> None:
    """A file or pipe gets UTF-8, as JSON always does. A terminal gets escapes for what it lacks."""
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            encoding = stream.encoding if stream.isatty() else "utf-8"
            stream.reconfigure(encoding=encoding, errors="backslashreplace")
    if isinstance(sys.stdout, io.TextIOWrapper) and not _to_terminal():
        sys.stdout.reconfigure(newline="\n")  # Windows would turn a result's CRLF into CR CR LF


def _to_terminal() -> bool:
    return sys.stdout is not None and sys.stdout.isatty()


def path_argument(path: object) -> str:
    """A path as it must be typed in a command that we suggest."""
    text = str(path)
    return quoting.quote(f"./{text}" if text.startswith("-") else text)


def size_text(size: int) -> str:
    return f"{size / 1e6:,.1f} MB" if size >= 1e6 else f"{size / 1e3:.1f} KB"


def printable(text: str) -> str:
    """Show control characters as escapes, keeping line breaks and tabs."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def say(text: str = "") -> None:
    """A line of our own, on stdout. What it quotes is escaped wherever it goes."""
    click.echo(printable(text))


def print_text(text: str, end: str = "\n") -> None:
    """A result or a transcript, on stdout: exact in a file or a pipe, escaped on a terminal."""
    shown = printable(text) if _to_terminal() else text
    click.echo(shown + end, nl=False, color=True)  # without `color`, click strips escape sequences


def note(text: str = "") -> None:
    """Progress or a warning, on stderr."""
    click.echo(printable(text), err=True)


def print_json(document: object) -> None:
    import msgspec

    try:
        text = msgspec.json.format(msgspec.json.encode(document), indent=2).decode()
    except UnicodeEncodeError:  # a file's name that is not UTF-8, which only an escape can hold
        import json

        text = json.dumps(msgspec.to_builtins(document), indent=2)
    print_json_text(text)


def print_json_text(text: str) -> None:
    """JSON leaves some control characters bare, so a terminal gets those as JSON's escapes."""
    if _to_terminal():
        text = _CONTROL.sub(lambda found: f"\\u{ord(found[0]):04x}", text)
    click.echo(text.encode())


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    cells = [[" ".join(printable(str(cell)).split()) for cell in row] for row in [header, *rows]]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        click.echo("  ".join(map(str.ljust, row, widths)).rstrip())
