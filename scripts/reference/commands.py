"""Every command with its options, from the same declarations as `--help`."""

import inspect
import re
import textwrap
from collections import Counter
from collections.abc import Iterator

import click

from mobpack.cli import main
from scripts.reference.markdown import one_line, page_of, table

_SHARED_FROM = 6  # an option that so many commands have is explained once

Option = tuple[str, str]  # its spelling and its help


def page() -> str:
    contexts = list(_contexts(click.Context(main, info_name="mobpack")))
    uses = Counter(option for context in contexts for option in _options(context))
    shared = [option for option, count in uses.items() if count >= _SHARED_FROM]
    opening = [
        "`mobpack COMMAND --help` says the same. [Errors](errors.md) has the exit statuses.",
        "## Shared options",
        _option_table(shared),
    ]
    sections = [part for context in contexts for part in _section(context, shared)]
    return page_of("Commands", [*opening, *sections])


def _contexts(parent: click.Context) -> Iterator[click.Context]:
    group = parent.command
    if not isinstance(group, click.Group):
        return
    for name in group.list_commands(parent):
        command = group.get_command(parent, name)
        if command is not None and not command.hidden:
            context = click.Context(command, parent=parent, info_name=name)
            yield context
            yield from _contexts(context)


def _options(context: click.Context) -> list[Option]:
    options = [param for param in context.command.params if isinstance(param, click.Option)]
    return [record for option in options if (record := option.get_help_record(context))]


def _option_table(options: list[Option]) -> str:
    return table(["Option", "Meaning"], ((f"`{spelling}`", text) for spelling, text in options))


def _as_typed(text: str) -> str:
    return f"```text\n{textwrap.dedent(text).strip()}\n```" if text.strip() else ""


def _section(context: click.Context, shared: list[Option]) -> Iterator[str]:
    command = context.command
    is_top = context.parent is not None and context.parent.parent is None
    yield f"{'##' if is_top else '###'} {context.command_path}"
    text = inspect.cleandoc(command.help or "")
    about, *examples = re.split(r"Examples?:", text, maxsplit=1)
    usage = " ".join([context.command_path, *command.collect_usage_pieces(context)])
    yield f"`{usage}`"
    for paragraph in about.split("\n\n"):
        is_laid_out = paragraph.startswith("\b")  # click's mark against rewrapping
        yield _as_typed(paragraph[1:]) if is_laid_out else one_line(paragraph)
    yield from map(_as_typed, examples)
    options = _options(context)
    yield _option_table([option for option in options if option not in shared])
    if names := [f"`{option[0].split()[0]}`" for option in options if option in shared]:
        yield f"It takes the [shared options](#shared-options) {', '.join(names)}."
