"""What changed between two packs, the riskiest first."""

import difflib
from collections.abc import Iterator, Mapping
from hashlib import sha256
from typing import Any, Generic, TypeVar

import msgspec
from msgspec import Struct

from mobpack.packs.inspection.survey import Survey, power_uses, survey
from mobpack.packs.opening import Reference
from mobpack_runtime.limits.definitions import MAX_DIFF_CHARS, MAX_DIFF_LINES
from mobpack_runtime.pack.paths import SEARCH_FOLDER
from mobpack_runtime.team import Team
from mobpack_runtime.team.definition.diagnostics import Diagnostic, Location, spell
from mobpack_runtime.team.definition.extension import FlowExtras
from mobpack_runtime.team.definition.types import Profile, Sections, Step
from mobpack_runtime.team.definition.walking import steps_of
from mobpack_signing.trust import Signature

T = TypeVar("T")

# Compared as prompts, or as the full model id.
_SHOWN_ELSEWHERE = {
    Sections: ("skills",),
    Profile: ("skills", "model", "provider"),
    Step: ("message",),
    FlowExtras: ("steps",),
}
_TOO_LONG = "@@ changed, and too long to compare here; unpack both @@"
_as_json = msgspec.json.Encoder(order="sorted").encode


class Side(Struct, frozen=True):
    name: str
    version: str
    digest: str
    errors: list[Diagnostic]  # with any, its team was compared only as far as it could be read


class Changes(Struct, Generic[T], frozen=True):
    added: list[T]
    changed: list[T]  # as they are now
    removed: list[T]

    def __bool__(self) -> bool:
        return bool(self.added or self.changed or self.removed)


class Power(Struct, frozen=True):
    power: str
    uses: list[str]


class PromptChange(Struct, frozen=True):
    location: str
    lines: list[str]  # of a unified diff


class SettingChange(Struct, frozen=True):
    location: str
    before: Any
    after: Any


class PackDiff(Struct, frozen=True):
    """What changed from one pack to another."""

    before: Side
    after: Side
    powers: Changes[Power]
    signers: Changes[Signature]
    packages: Changes[str]  # the locked dependencies, as `name version`
    prompts: list[PromptChange]
    settings: list[SettingChange]
    files: Changes[str]


def diff(before: Reference, after: Reference) -> PackDiff:
    """Neither need be trusted. Raises InputError, or RefusedError for a damaged pack."""
    old = survey(before)
    new = survey(after)
    with_index = not (old.pack.from_folder or new.pack.from_folder)  # only a build makes one
    return PackDiff(
        before=_side(old),
        after=_side(new),
        powers=_changes(_powers(old), _powers(new)),
        signers=_changes(_signers(old), _signers(new)),
        packages=_changes(_packages(old), _packages(new)),
        prompts=list(_prompt_changes(_prompts(old.team), _prompts(new.team))),
        settings=list(_setting_changes(old.team, new.team)),
        files=_changes(_files(old, with_index), _files(new, with_index)),
    )


def _side(side: Survey) -> Side:
    errors = [found for found in side.diagnostics if found.severity == "error"]
    return Side(side.pack.name, side.pack.version, side.pack.digest, errors)


class _Compared(Struct, Generic[T]):
    shown: T
    state: object  # it has changed if this has


def _changes(old: Mapping[str, _Compared[T]], new: Mapping[str, _Compared[T]]) -> Changes[T]:
    return Changes(
        added=[item.shown for key, item in new.items() if key not in old],
        changed=[
            item.shown for key, item in new.items() if key in old and old[key].state != item.state
        ],
        removed=[item.shown for key, item in old.items() if key not in new],
    )


def _powers(side: Survey) -> dict[str, _Compared[Power]]:
    """Other code is another use of `python`, though the functions keep their names."""
    files = {path: entry.sha256 for path, entry in side.pack.files.items() if path.endswith(".py")}
    code = {"python": (files, side.team.extension.locked)}
    return {
        power: _Compared(Power(power, uses), state=(set(uses), code.get(power)))
        for power, uses in power_uses(side.team).items()
    }


def _packages(side: Survey) -> dict[str, _Compared[str]]:
    labelled = {f"{p.name} {p.version}": p for p in side.team.extension.locked or ()}
    return {label: _Compared(label, state=package) for label, package in labelled.items()}


def _signers(side: Survey) -> dict[str, _Compared[Signature]]:
    return {each.fingerprint: _Compared(each, state=each.status) for each in side.pack.signatures}


def _files(side: Survey, with_index: bool) -> dict[str, _Compared[str]]:
    entries = sorted(side.pack.files.items())
    return {
        path: _Compared(path, state=entry.sha256)
        for path, entry in entries
        if with_index or not path.startswith(SEARCH_FOLDER)
    }


def _prompts(team: Team) -> dict[str, list[str]]:
    """The pieces of each prompt, which are joined only if they differ."""
    prompts = {
        spell(("profiles", name)): [team.skills.get(skill, "") for skill in profile.skills]
        for name, profile in team.definition.profiles.items()
    }
    for at, step in steps_of(team.definition):
        message = step.message
        pieces = [message] if isinstance(message, str) else list(map(_block_text, message))
        _, _, flow_id, _, step_id = at
        kind = team.extension.flow(str(flow_id)).step(str(step_id)).kind
        if kind != "code":
            prompts[spell((*at[1:], "ask" if kind == "ask" else "message"))] = pieces
    return prompts


def _block_text(block: dict[str, Any]) -> str:
    if block.get("type") == "text":
        return str(block.get("text"))
    if "data" in block:
        block = block | {"data": f"sha256:{sha256(_as_json(block['data'])).hexdigest()}"}
    return _as_json(block).decode()


def _prompt_changes(old: dict[str, list[str]], new: dict[str, list[str]]) -> Iterator[PromptChange]:
    for location in new | old:
        sides = old.get(location, []), new.get(location, [])
        if sides[0] == sides[1]:
            continue
        if max(sum(map(len, pieces)) for pieces in sides) > MAX_DIFF_CHARS:
            yield PromptChange(location, [_TOO_LONG])
            continue
        before, after = ("\n\n".join(filter(None, p)).split("\n") if p else [] for p in sides)
        if max(len(before), len(after)) > MAX_DIFF_LINES:
            yield PromptChange(location, [_TOO_LONG])
        elif lines := list(difflib.unified_diff(before, after, n=1, lineterm=""))[2:]:
            yield PromptChange(location, lines)


def _setting_changes(old: Team, new: Team) -> Iterator[SettingChange]:
    for name, model in new.models.items():
        if old.models.get(name, model) != model:
            yield SettingChange(spell(("profiles", name, "model")), old.models[name], model)
    yield from _compare(old.definition, new.definition, ())
    for name in (name for name in new.definition.profiles if name in old.definition.profiles):
        was = old.extension.profile(name)
        now = new.extension.profile(name)
        yield from _compare(was.count, now.count, ("profiles", name, "count"))
        yield from _compare(was.python, now.python, ("profiles", name, "tools", "python"))
        yield from _compare(was.ask, now.ask, ("profiles", name, "tools", "ask"))
        yield from _compare(was.files, now.files, ("profiles", name, "tools", "files"))
        at = ("profiles", name, "skills_on_demand")
        yield from _compare(was.skills_on_demand, now.skills_on_demand, at)
    yield from _compare(old.extension.skills, new.extension.skills, ("skills",))
    yield from _compare(old.extension.tools, new.extension.tools, ("tools",))
    yield from _compare(old.extension.dependencies, new.extension.dependencies, ("dependencies",))
    for name, flow in new.definition.flows.items():
        before = old.extension.flow(name)
        after = new.extension.flow(name)
        yield from _compare(before, after, ("flows", name))
        for step in flow.steps:
            yield from _compare(before.step(step), after.step(step), ("flows", name, "steps", step))
    yield from _compare(old.defaults, new.defaults, ())
    yield from _compare(old.input_schema, new.input_schema, ("input_schema",))


def _compare(old: Any, new: Any, at: Location) -> Iterator[SettingChange]:
    if isinstance(old, Struct) and type(old) is type(new):
        skipped = next(
            (keys for kind, keys in _SHOWN_ELSEWHERE.items() if isinstance(old, kind)), ()
        )
        for key in old.__struct_fields__:
            if key not in skipped:
                yield from _compare(getattr(old, key), getattr(new, key), (*at, key))
    elif isinstance(old, dict) and isinstance(new, dict):
        for key in new | old:
            yield from _compare(old.get(key), new.get(key), (*at, key))
    elif isinstance(old, list | tuple) and isinstance(new, list | tuple) and len(old) == len(new):
        for number, pair in enumerate(zip(old, new, strict=True)):
            yield from _compare(*pair, (*at, number))
    elif type(old) is not type(new) or old != new:  # in a condition, 1 is not true
        yield SettingChange(spell(at), msgspec.to_builtins(old), msgspec.to_builtins(new))
