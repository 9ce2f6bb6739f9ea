"""Reads a `SKILL.md`, and checks it against the Agent Skills specification (agentskills.io)."""

import re
import unicodedata
from typing import Any, NamedTuple

import yaml

from mobpack_runtime.limits.definitions import MAX_FRONT_MATTER_CHARS
from mobpack_runtime.team.definition.diagnostics import Location, Report, quote

_FRONT_MATTER = re.compile(r"---[ \t]*\n(.*?)^---[ \t]*$", re.DOTALL | re.MULTILINE)
_UNSEEN = re.compile(r"^ *[\t\xa0]|^ *[\w-]+:\xa0|[\0-\x08\x0b-\x1f\x7f]", re.MULTILINE)
_LONGEST = {"name": 64, "description": 1_024, "compatibility": 500}
_FIELDS = (*_LONGEST, "license", "metadata", "allowed-tools")
_FORM = "start the file with the lines ---, name: NAME, description: WHEN TO USE IT, and ---"


class SkillFile(NamedTuple):
    name: str
    description: str
    body: str


def read_skill_file(path: str, text: str, report: Report) -> SkillFile | None:
    """`path` ends in FOLDER/SKILL.md. The result is fit to use only if `report` has no error."""
    found = _FRONT_MATTER.match(text)
    if found is None:
        report.error("invalid_skill", (path,), f"has no front matter; {_FORM}")
        return None
    fields = _parse(found[1], (path,), report)
    if fields is None:
        return None
    name = unicodedata.normalize("NFKC", _text(fields, "name", path, report))
    if name:
        _check_name(name, path, report)
    description = _text(fields, "description", path, report)
    _check_optional(fields, path, report)
    return SkillFile(name, description, body=text[found.end() :].lstrip("\n").rstrip())


def _parse(text: str, at: Location, report: Report) -> dict[str, Any] | None:
    if len(text) > MAX_FRONT_MATTER_CHARS:
        size = f"more than {MAX_FRONT_MATTER_CHARS:,} characters"
        report.error("too_large", at, f"its front matter has {size}; move some into the body")
        return None
    try:
        # This loader makes only text, lists and mappings, so `version: 1.10` stays as written.
        fields = yaml.load(text, Loader=yaml.BaseLoader)
    except (yaml.YAMLError, ValueError, OverflowError, RecursionError) as error:
        problem = "its front matter is not YAML"
        if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
            problem = f"line {error.problem_mark.line + 2} is not YAML ({error.problem})"
        problem += "; put a value that holds : or # in quotes"
        report.error("invalid_syntax", at, _unseen_fault(text) or problem)
        return None
    if not isinstance(fields, dict):
        problem = f"its front matter has no fields; {_FORM}"
        report.error("invalid_skill", at, _unseen_fault(text) or problem)
        return None
    return fields


def _unseen_fault(text: str) -> str | None:
    """YAML's own complaint would send the author looking for something that an editor shows."""
    found = _UNSEEN.search(text)
    if found is None:
        return None
    line = text.count("\n", 0, found.start()) + 2
    character = found[0][-1]
    if character == "\xa0":
        return f"line {line} holds a no-break space; type a plain space in its place"
    if character == "\t":
        return f"line {line} holds a tab; indent with spaces"
    return f"line {line} holds the control character U+{ord(character):04X}; take it out"


def _text(fields: dict[str, Any], key: str, path: str, report: Report) -> str:
    """Empty if the field is at fault."""
    at = (path, key)
    value = fields.get(key, "")
    if not isinstance(value, str):
        report.error("invalid_type", at, "must be text; put it in quotes")
    elif key not in fields:
        report.error("missing_key", at, "is missing; add it to the front matter")
    elif not value.strip():
        report.error("invalid_value", at, "is empty; fill it in")
    elif re.search("[\ud800-\udfff]", value):
        report.error("invalid_value", at, "escapes half of a character; write the character itself")
    elif key in _LONGEST and len(value.strip()) > _LONGEST[key]:
        size = f"has {len(value.strip()):,} characters, and the limit is {_LONGEST[key]:,}"
        report.error("invalid_value", at, f"{size}; shorten it")
    else:
        return value.strip()
    return ""


def _check_name(name: str, path: str, report: Report) -> None:
    folder = unicodedata.normalize("NFKC", path.split("/")[-2])
    if name != name.lower() or not all(word.isalnum() for word in name.split("-")):
        remedy = "write lowercase letters and digits, with single hyphens between words"
        report.error("invalid_value", (path, "name"), f"{quote(name)} is no skill's name; {remedy}")
    elif name != folder:
        problem = f"is {quote(name)}, and its folder is {quote(folder)}"
        report.error("invalid_value", (path, "name"), f"{problem}; give both the same name")


def _check_optional(fields: dict[str, Any], path: str, report: Report) -> None:
    for key, value in fields.items():
        if key not in _FIELDS:  # other programs add fields of their own
            remedy = report.suggest(key, _FIELDS, "move it under metadata")
            report.warning("unknown_field", (path, key), f"has no effect; {remedy}")
        elif key == "metadata" and value:
            if not isinstance(value, dict) or not all(type(v) is str for v in value.values()):
                remedy = "write each entry as KEY: TEXT, on an indented line"
                report.error("invalid_type", (path, key), f"must map text to text; {remedy}")
        elif key == "allowed-tools" and not isinstance(value, str):
            remedy = "write the names on one line, with spaces between them"
            report.warning("invalid_type", (path, key), f"should be text; {remedy}")
        elif key == "compatibility" or (key == "license" and value):
            _text(fields, key, path, report)
