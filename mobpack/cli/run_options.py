"""Options of the commands that set a team to work."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import click
import msgspec

from mobpack.cli.options import LOCAL_PATH
from mobpack_runtime.errors import InputError
from mobpack_runtime.limits.runs import Limits, LimitValue

allow_option = click.option(
    "--allow",
    multiple=True,
    metavar="POWER",
    help="Grant a power that `inspect` lists, or read:PATH, write:PATH or net:HOST.",
)
_limit_option = partial(
    click.option,
    "--limit",
    "limits",
    multiple=True,
    metavar="NAME=N",
    help=f"Change a limit: {', '.join(Limits.__struct_fields__)}.",
)
limit_option = _limit_option(
    callback=lambda _, __, pairs: msgspec.convert(limit_values(pairs), Limits)
)
# For a stored run, whose other limits stay as they are.
limit_changes_option = _limit_option(callback=lambda _, __, pairs: limit_values(pairs))
quiet_option = click.option("--quiet", "-q", is_flag=True, help="Show no progress.")


def output_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add --output and --overwrite."""
    output = click.option(
        "--output",
        "-o",
        type=LOCAL_PATH,
        metavar="DIR",
        callback=lambda _, __, folder: folder and _usable_folder(folder),
        help="Write the run's files into this folder.",
    )
    overwrite = click.option("--overwrite", is_flag=True, help="Let them replace other files.")
    return output(overwrite(command))


def _usable_folder(folder: Path) -> Path:
    from mobpack.platform.output_folder import check_output_folder

    check_output_folder(folder)
    return folder


def split_pair(option: str, pair: str, value: str = "VALUE") -> tuple[str, str]:
    name, equals, text = pair.partition("=")
    if not (name and equals):
        raise InputError(f"{option} takes NAME={value}, not {pair!r}")
    return name, text


def split_pairs(option: str, pairs: tuple[str, ...]) -> dict[str, str]:
    return dict(split_pair(option, pair) for pair in pairs)


def limit_values(pairs: tuple[str, ...]) -> dict[str, LimitValue]:
    texts = {name.replace("-", "_"): text for name, text in split_pairs("--limit", pairs).items()}
    try:
        limits = msgspec.convert(texts, Limits, strict=False)
    except msgspec.ValidationError as error:
        names = ", ".join(Limits.__struct_fields__)
        raise InputError(
            f"--limit: {error}. Give a whole number for one of: {names} (which takes 0.50 too)"
        ) from None
    return {name: getattr(limits, name) for name in texts}
