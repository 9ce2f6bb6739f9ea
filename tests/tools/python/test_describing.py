"""A tool's schema and files, found by parsing."""

import json

import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

import mobpack
from mobpack.cli import main
from mobpack.packs.source import read_source
from mobpack_runtime.errors import InputError
from mobpack_runtime.schemas import check_schema
from tests.team.teams import write
from tests.tools.python.helpers import team

PLAIN = 'def f():\n    "Do it."\n'
TEXT, WHOLE, NULL = {"type": "string"}, {"type": "integer"}, {"type": "null"}
PRELUDE = """
import datetime as dt, enum, typing as t
from dataclasses import dataclass, field
from collections.abc import Mapping, Sequence
from typing import *
from pathlib import PurePath
import shapes
from shapes import Size as Bigness

Names = list[str]
Loop = list["Loop"]

class Level(str, enum.Enum):
    LOW = "low"
    HIGH = "high"

class Base(TypedDict, total=False):
    note: str

class Row(Base):
    id: int
    tag: NotRequired[str]

@dataclass(frozen=True)
class Box:
    width: int
    depth: int = 2
    tags: Names = field(default_factory=list)
    made: ClassVar[int] = 0

class Plain:
    x: int
"""
SHAPES = {"tools/shapes.py": "from typing import Literal\nSize = Literal[1, 2]"}


def tool(folder, *arguments, **options):
    return read_source(team(folder, *arguments, **options)).team.extension.tools["f"]


def errors(folder):
    return [str(d) for d in mobpack.validate(folder).diagnostics if d.severity == "error"]


def taking(annotation):
    return f'{PRELUDE}\ndef f(x: {annotation}):\n    "Do it."'


def record(properties, *required):
    listed = {"required": list(required)} if required else {}
    return {"type": "object", "properties": properties, **listed, "additionalProperties": False}


@pytest.mark.parametrize(
    ("annotation", "schema"),
    [
        ("float", {"type": "number"}),
        ("Any", {}),
        ("'int | None'", {"anyOf": [WHOLE, NULL]}),
        ("t.Optional[Union[int, str]]", {"anyOf": [WHOLE, TEXT, NULL]}),
        ("Sequence[int]", {"type": "array", "items": WHOLE}),
        ("tuple[int, ...]", {"type": "array", "items": WHOLE}),
        ("tuple[int, int]", {"type": "array", "items": WHOLE, "minItems": 2, "maxItems": 2}),
        ("Mapping[str, int]", {"type": "object", "additionalProperties": WHOLE}),
        ("dict", {"type": "object"}),
        ("dt.date", {"type": "string", "format": "date"}),
        ("Annotated[int, 'How many']", WHOLE | {"description": "How many"}),
        ("Level", TEXT | {"enum": ["low", "high"]}),
        ("Bigness", WHOLE | {"enum": [1, 2]}),
        ("shapes.Size", WHOLE | {"enum": [1, 2]}),
        ("Row", record({"note": TEXT, "id": WHOLE, "tag": TEXT}, "id")),
        (
            "Box",
            record(
                {
                    "width": WHOLE,
                    "depth": WHOLE | {"default": 2},
                    "tags": {"type": "array", "items": TEXT},
                },
                "width",
            ),
        ),
    ],
)
def test_a_type_becomes_its_schema(tmp_path, annotation, schema):
    assert tool(tmp_path, taking(annotation), files=SHAPES).input_schema == record(
        {"x": schema}, "x"
    )


@pytest.mark.parametrize(
    "notes",
    [
        "Args:\n        title: What to look\n            for.",
        "Parameters\n    ----------\n    title : str\n        What to look for.",
        ":param title: What to look for.",
    ],
)
def test_a_docstring_describes_the_tool_and_its_parameters(tmp_path, notes):
    code = f'async def f(title: str, n: int = 3, *, call_key, on: bool = False):\n    """Find.\n\n    {notes}\n    """'  # noqa: E501
    found = tool(tmp_path, code)
    assert found.description == "Find."
    assert found.input_schema == record(
        {
            "title": TEXT | {"description": "What to look for."},
            "n": WHOLE | {"default": 3},
            "on": {"type": "boolean", "default": False},
        },
        "title",
    )


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ('def f(x):\n    "Do it."', "tools/kit.py: f: line 1: x: it has no type"),
        ("def f(): pass", "it has no docstring"),
        ('def f(*a: int, **k: int):\n    "Do it."', "remove the * or /"),
        ('def f():\n    "Do it."\n    yield 1', "generator"),
        ("def f(:", "tools/kit.py: is not valid Python"),
        ("from . import other\n" + PLAIN, "add an __init__.py"),
        ("f = print", "tools.f.function: tools/kit.py has no function 'f'"),
        ("x = " + "-" * 100_000 + "1", "tools/kit.py: is n"),
        (taking("PurePath"), "'PurePath' cannot be described; use str"),
        (taking("Plain"), "the class Plain cannot be described"),
        (taking("Loop"), "contains itself"),
        (taking("dict[int, str]"), "keys of a JSON object are text"),
        (taking("tuple[int, str]"), "mixes types"),
        (taking("Literal[Level.LOW]"), "write each of its choices out"),
    ],
    ids=lambda value: value[-30:],
)
def test_what_cannot_be_described_is_named(tmp_path, code, said):
    assert said in "\n".join(errors(team(tmp_path, code, files=SHAPES)))


def test_every_fault_in_the_definition_is_reported_at_once(tmp_path):
    tools = {"a b": {"function": "tools/kit.py:f"}, "g": {"function": "tools/kti.py:f"}}
    tools |= {"h": {"function": "kit.f", "timeout_ms": 0}, "i": {"function": "../x.py:f"}}
    folder = team(tmp_path, PLAIN, tools, dependencies=["a @ file:///x", "-e .", "b>>1", "c.whl"])
    definition = (folder / "mobpack.toml").read_text().replace('"h",', '"hh",')
    found = mobpack.validate(write(folder, {"mobpack.toml": definition})).diagnostics
    assert {(d.file, d.location, d.code) for d in found} == {
        ("mobpack.toml", location, code)
        for location, code in [
            ("tools.'a b'", "invalid_tool"),
            ("tools.g.function", "missing_file"),
            ("tools.h", "unused_tool"),
            ("tools.h.function", "invalid_tool"),
            ("tools.h.timeout_ms", "invalid_value"),
            ("tools.i.function", "invalid_path"),
            ("profiles.lead.tools.python[2]", "unknown_tool"),
            *((f"mobpack.dependencies[{n}]", "invalid_dependency") for n in range(4)),
        ]
    }


def test_only_the_modules_that_tools_import_are_packed(tmp_path):
    files = {
        "tools/near.py": "def later():\n    from lib import deep",
        "lib/__init__.py": "",
        "lib/deep.py": "from .deeper import x",
        "lib/deeper.py": "import json",
        "lib/unused.py": "",
        "tools/test_kit.py": "",
    }
    source = read_source(team(tmp_path, "import near\n" + PLAIN, files=files))
    assert set(source.referenced) == {"tools/kit.py", *list(files)[:4]}


def test_a_module_that_another_would_hide_is_refused(tmp_path):
    files = {"tools/email.py": "", "tools/util.py": "", "util.py": ""}
    assert sorted(errors(team(tmp_path, "import email, util\n" + PLAIN, files=files))) == [
        "tools/email.py: has the name of a standard module; rename it [invalid_tool]",
        "tools/util.py: has the name of util.py; rename it [invalid_tool]",
    ]


def test_a_tool_saved_on_windows_is_described_alike(tmp_path):
    code = 'def f(x: str):\n    """Café.\n\n    Args:\n        x: Thé.\n    """\n'
    saved = code.replace("\n", "\r\n").encode("utf-8-sig")
    settings = {"f": {"function": "tools\\kit.py:f"}}
    assert tool(tmp_path / "a", saved, settings) == tool(tmp_path / "b", code)
    assert "save the file as UTF-8" in errors(team(tmp_path / "c", code.encode("cp1252")))[0]


def test_nothing_but_a_granted_run_executes_a_tool(tmp_path):
    trace = tmp_path / "ran"
    folder = team(tmp_path / "team", f"open({str(trace)!r}, 'w')\n{PLAIN}")
    mobpack.build(folder, pack := tmp_path / "t.mobpack")
    assert mobpack.validate(folder).valid
    assert mobpack.inspect(pack)["powers"] == ["python"]
    refused = CliRunner().invoke(main, ["run", str(folder), "-p", "go", "--model", "rehearsal"])
    assert refused.exit_code == 3
    assert "--allow python" in refused.output
    assert not trace.exists()


def test_meerkat_s_format_refuses_the_tool_by_name(tmp_path):
    folder = team(tmp_path / "team", PLAIN, dependencies=["never-resolved"])
    with pytest.raises(InputError, match=r"(?s)tools\.f: Meerkat does not run.*dependencies"):
        mobpack.build(folder, tmp_path / "t.mobpack", format="meerkat")


def test_inspect_and_diff_show_tools_and_changed_code(tmp_path):
    old = team(tmp_path / "old", PLAIN, {"f": {"approval": True}})
    new = team(tmp_path / "new", PLAIN + "    return 1")
    shown = CliRunner().invoke(main, ["inspect", str(old)]).output
    assert "python: lead runs tools/kit.py:f" in shown
    assert ["f", "tools/kit.py:f", "approval"] in [line.split() for line in shown.splitlines()]
    changes = CliRunner().invoke(main, ["diff", str(old), str(new)]).output
    assert "~ python: lead runs" in changes
    assert "tools.f.approval: true -> false" in changes


def test_a_pack_cannot_name_code_that_it_does_not_hold(tmp_path):
    generated = read_source(team(tmp_path / "a", PLAIN)).generated
    assert "there is no file 'tools/kit.py'" in errors(write(tmp_path / "b", generated))[0]
    extension = json.loads(generated["mobpack.json"])
    extension["tools"]["f"]["function"] = "./tools/kit.py:f"
    write(tmp_path / "b", {"mobpack.json": extension, "tools/kit.py": PLAIN})
    assert "write FILE:NAME" in errors(tmp_path / "b")[0]


HEADS = [
    "list",
    "dict",
    "tuple",
    "Optional",
    "Union",
    "Literal",
    "Annotated",
    "Box",
    "Names",
    "x.y",
]
LEAVES = [*HEADS, "int", "str", "None", "...", "1", "'a b'", "'int'", "Row", "Loop", "()", "f()"]
ANNOTATIONS = st.recursive(
    st.sampled_from(LEAVES),
    lambda inner: (
        st.builds(
            "{}[{}]".format, st.sampled_from(HEADS), st.lists(inner, min_size=1).map(",".join)
        )
        | st.builds("{} | {}".format, inner, inner)
    ),
    max_leaves=6,
)


@settings(max_examples=150)
@given(ANNOTATIONS, st.text(":\n -Argsparm()x", max_size=30))
def test_any_signature_gives_a_schema_or_a_diagnostic(tmp_path_factory, annotation, notes):
    code = taking(annotation).replace('"Do it."', repr(f"Do it.\n{notes}"))
    folder = team(tmp_path_factory.getbasetemp() / "any", code, files=SHAPES)
    if found := errors(folder):
        assert all("[invalid_tool]" in error for error in found)
    else:
        check_schema(read_source(folder).team.extension.tools["f"].input_schema)
