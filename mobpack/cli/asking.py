"""Asking a person, line by line: whether a call may run, and for the answer to a question."""

import asyncio
import os
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from typing import Any

import click
import msgspec

from mobpack.cli.events import describe_call, member_name
from mobpack.cli.output import note, printable
from mobpack_runtime.engine.approvals import Approval, Decision
from mobpack_runtime.engine.questions import Question, answer_problems
from mobpack_runtime.runs.typed_params import YES_OR_NO, typed_value
from mobpack_runtime.schemas import validator_of

Json = dict[str, Any]
ReadLine = Callable[[str], Awaitable[str]]  # takes a prompt, and raises EOFError

_LEFT_OUT = object()
_READ_BYTES = 65_536
_MAX_DEPTH = 4  # a value deeper than this is typed as JSON, which also ends a recursive schema


class PlainLines:
    """Standard input as it comes, from a pipe or a terminal."""

    def __init__(self) -> None:
        self._unread = bytearray()

    async def read(self, prompt: str) -> str:
        click.echo(printable(prompt), nl=False, err=True)
        end = self._unread.find(b"\n")
        while end == -1 and (data := await _read_some()):
            searched = len(self._unread)
            self._unread += data
            end = self._unread.find(b"\n", searched)
        if prompt and not (self._unread and os.isatty(0)):  # no Enter was echoed
            note()
        if not self._unread:
            raise EOFError
        line = self._unread[: end + 1 or None]
        del self._unread[: len(line)]
        return line.decode("utf-8-sig", errors="replace").rstrip("\r\n")


async def _read_some() -> bytes:
    """On a daemon thread, so that Ctrl-C need not wait for an answer."""
    data: Future[bytes] = Future()
    data.set_running_or_notify_cancel()

    def read() -> None:
        try:
            data.set_result(os.read(0, _READ_BYTES))
        except OSError:  # it is closed, or its terminal has gone
            data.set_result(b"")

    threading.Thread(target=read, daemon=True).start()
    return await asyncio.wrap_future(data)


def _announce(text: str) -> None:
    click.secho(printable(text), err=True, bold=True, fg="yellow")


async def ask_approval(approval: Approval, read_line: ReadLine) -> Decision:
    """Anything but a plain yes is a denial, and anything but a plain no is its reason."""
    _announce(describe_call(approval))
    try:
        said = (await read_line("Allow it? [y/N, or say why not] ")).strip()
    except EOFError:
        said = ""
    if said.lower() in YES_OR_NO:
        return Decision(approve=YES_OR_NO[said.lower()])
    return Decision(approve=False, reason=said)


async def ask_question(question: Question, read_line: ReadLine) -> object:
    """Ask until the answer fits. Raises EOFError."""
    _announce(f"{member_name(question.identity)} asks: {question.text}")
    schema = question.schema
    while True:
        if schema is None:
            answer: object = await read_line("Answer: ")
        else:
            answer = await _Form(schema, read_line).ask(schema, ())
        problems = answer_problems(schema, answer)
        if not problems:
            return answer
        _refuse(problems)


def _refuse(problems: list[str]) -> None:
    note(f"That does not fit: {'; '.join(problems)}")


def _shown(value: object) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


class _Form:
    """Asks for one value of a schema, part by part."""

    def __init__(self, root: Json, read_line: ReadLine) -> None:
        from referencing import Registry, Resource
        from referencing.jsonschema import DRAFT202012

        registry: Registry[Any] = Registry()  # it fetches nothing
        self._resolver = registry.resolver_with_root(Resource.from_contents(root, DRAFT202012))
        self._validator = validator_of(root)
        self._read_line = read_line

    async def ask(self, schema: Any, path: tuple[str, ...], *, optional: bool = False) -> Any:
        about = self._keywords(schema)
        if description := about.get("description"):
            note(f"  {description}")
        if about.get("properties") and "enum" not in about and len(path) < _MAX_DEPTH:
            if optional and not await self._is_wanted(path):
                return _LEFT_OUT
            return await self._ask_fields(about, path)
        return await self._ask_line(schema, about, path, optional=optional)

    def _keywords(self, schema: Any) -> Json:
        if not isinstance(schema, dict):
            return {}
        target = self._resolver.lookup(schema["$ref"]).contents if "$ref" in schema else None
        return target | schema if isinstance(target, dict) else schema

    async def _is_wanted(self, path: tuple[str, ...]) -> bool:
        said = await self._read_line(f"Fill in {'.'.join(path)}? [y/N] ")
        return YES_OR_NO.get(said.strip().lower(), False)

    async def _ask_fields(self, about: Json, path: tuple[str, ...]) -> Json:
        required = about.get("required", ())
        fields = {}
        for name in dict.fromkeys([*about["properties"], *required]):
            schema = about["properties"].get(name, True)
            value = await self.ask(schema, (*path, name), optional=name not in required)
            if value is not _LEFT_OUT:
                fields[name] = value
        return fields

    async def _ask_line(
        self, schema: Any, about: Json, path: tuple[str, ...], *, optional: bool
    ) -> Any:
        validator = self._validator.evolve(schema=schema)
        meanings = _offer_choices(about)
        prompt = _prompt(".".join(path) or "Answer", about, optional=optional)
        while True:
            text = (await self._read_line(prompt)).strip()
            if not text and "default" in about:
                value = about["default"]
            elif not text and optional:
                return _LEFT_OUT
            elif not text:
                _refuse(["it is empty"])
                continue
            else:
                value = typed_value(validator, text)
                if not validator.is_valid(value):
                    value = meanings.get(text.lower(), value)
            problem = next(validator.iter_errors(value), None)
            if problem is None:
                return value
            _refuse([problem.message])


def _offer_choices(about: Json) -> dict[str, Any]:
    """List them, and return what else than a value itself may be typed for it."""
    if about.get("type") == "boolean":
        return dict(YES_OR_NO)
    choices = about.get("enum", ())
    meanings = {_shown(choice).lower(): choice for choice in choices}
    may_be_numbered = not any(text.isdigit() for text in meanings)
    for number, choice in enumerate(choices, 1):
        if may_be_numbered:
            meanings[str(number)] = choice
        note(f"  {f'{number})' if may_be_numbered else '-'} {_shown(choice)}")
    return meanings


def _prompt(label: str, about: Json, *, optional: bool) -> str:
    hints = {
        "boolean": "y/n",
        "integer": "a whole number",
        "number": "a number",
        "array": 'a JSON list, such as ["a", "b"]',
        "object": "a JSON object",
    }
    remarks = []
    if "enum" not in about and (hint := hints.get(str(about.get("type")))):
        remarks.append(hint)
    if "default" in about:
        remarks.append(f"default: {_shown(about['default'])}")
    elif optional:
        remarks.append("optional")
    return f"{label} [{'; '.join(remarks)}]: " if remarks else f"{label}: "
