"""How a pack's signers, powers and values are shown."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import msgspec

from mobpack.cli.output import note, print_json, say
from mobpack_runtime.pack.paths import SEARCH_FOLDER
from mobpack_signing.trust import Signature

if TYPE_CHECKING:
    from mobpack.packs.signing import PackReport


_VALUE_CHARS = 200


def index_line(count: int) -> str:
    """It stands for the files of a search index, which would hide the author's own."""
    return f"{SEARCH_FOLDER} (the search index, {count:,} {'file' if count == 1 else 'files'})"


def print_line(text: str) -> None:
    """A pack's text stays on its line, so it cannot pass for a line of ours."""
    say(text.replace("\n", "\\n"))


def print_section(title: str, lines: Iterable[str], otherwise: str = "") -> None:
    shown = list(lines)
    if otherwise and not shown:
        shown = [otherwise]
    if shown:
        say(f"\n{title}")
        for line in shown:
            print_line(f"  {line}")


def describe_signer(signature: Signature) -> str:
    who = signature.name or f"a key that calls itself {signature.claimed_name!r}"
    until = f", expires {signature.expires:%Y-%m-%d}" if signature.expires else ""
    source = f", from git {signature.revision}" if signature.revision else ""
    return f"{signature.status}: {who}, {signature.fingerprint}{until}{source}"


def describe_power(power: str, uses: Sequence[str]) -> str:
    return f"{power}: {'; '.join(uses)}"


def describe_value(value: object) -> str:
    text = msgspec.json.encode(value).decode()
    return text if len(text) <= _VALUE_CHARS else f"{text[:_VALUE_CHARS]}... (see --json)"


def show_pack(report: "PackReport", outcome: str, as_json: bool, **more: str) -> None:
    """`more` is added to the JSON."""
    for warning in report.warnings:
        note(f"warning: {warning}")
    if as_json:
        print_json(msgspec.structs.asdict(report) | more)
        return
    say(f"{outcome}: {report.name} {report.version}, {report.files:,} files")
    say(f"digest  {report.digest}")
    for signer in report.signers:
        until = f", until {signer.expires}" if signer.expires else ""
        say(f"signer  {signer.name} ({signer.fingerprint}){until}")
        if signer.revision:
            say(f"source  git {signer.revision}")
    if not report.signers:
        say("signer  none that you trust")
