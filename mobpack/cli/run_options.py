"""Options of the commands that set a team to work."""

from functools import partial

import click
import msgspec

from mobpack_runtime.errors import InputError
from mobpack_runtime.limits.runs import Limits
from mobpack_runtime.runs.typed_params import typed_params

allow_option = click.option(
    "--allow", multiple=True, metavar="POWER", help="Grant a power that `inspect` lists."
)
_limit_option = partial(
    click.option,
    "--limit",
    "limits",
    multiple=True,
    metavar="NAME=N",
    help=f"Change a limit: {', '.join(Limits.__struct_fields__)}.",
)
limit_option = _limit_option(callback=lambda _, __, pairs: Limits(**limit_values(pairs)))
# For a stored run, whose other limits stay as they are.
limit_changes_option = _limit_option(callback=lambda _, __, pairs: limit_values(pairs))
quiet_option = click.option("--quiet", "-q", is_flag=True, help="Show no progress.")


def split_pairs(option: str, pairs: tuple[str, ...]) -> dict[str, str]:
    texts = {}
    for pair in pairs:
        name, equals, text = pair.partition("=")
        if not (name and equals):
            raise InputError(f"{option} takes NAME=VALUE, not {pair!r}")
        texts[name] = text
    return texts


def limit_values(pairs: tuple[str, ...]) -> dict[str, int]:
    texts = {name.replace("-", "_"): text for name, text in split_pairs("--limit", pairs).items()}
    values = typed_params(None, texts)
    try:
        msgspec.convert(values, Limits)
    except msgspec.ValidationError as error:
        names = ", ".join(Limits.__struct_fields__)
        raise InputError(f"--limit: {error}. Give a whole number for one of: {names}") from None
    return values
