"""Teams for the table of features. Each function gives a folder's files for one size."""

import json
import random
import sysconfig
from pathlib import Path

from benchmarks.workloads import documents

HEAD = '[mobpack]\nname = "bench"\nversion = "1"\n'
TAKES_ITEMS = '[input_schema]\nproperties.items = { type = "array", items = { type = "string" } }\n'


def role(name, instructions="Answer.", *more):
    return "\n".join(
        [
            f"[profiles.{name}]",
            'model = "openai/test"',
            f'instructions = "{instructions}"',
            *more,
            "",
        ]
    )


def step(name, who, message, *more):
    return "\n".join(
        [f"[flows.main.steps.{name}]", f'role = "{who}"', f'message = "{message}"', *more, ""]
    )


def chain(size):
    parts = [role("r0"), step("s0", "r0", "{{ params.prompt }}")]
    for n in range(1, size):
        parts += (
            role(f"r{n}"),
            step(f"s{n}", f"r{n}", f"{{{{ steps.s{n - 1} }}}}", f'depends_on = ["s{n - 1}"]'),
        )
    return {"mobpack.toml": HEAD + "".join(parts)}


def fan_out(size):
    spread = role("w", "Answer.", f"count = {size}") + step("spread", "w", "{{ params.prompt }}")
    join = role("lead") + step("join", "lead", "{{ steps.spread }}", 'depends_on = ["spread"]')
    return {"mobpack.toml": HEAD + spread + join}


def loop(size):
    schema = 'schema = { type = "object", required = ["ok"] }'
    repeat = (
        f'[flows.main.loops.l]\nsteps = ["a", "b"]\nuntil = "steps.b.ok"\nmax_iterations = {size}\n'
    )
    steps = step("a", "w", "Again.") + step(
        "b", "j", "{{ params.prompt }}", 'depends_on = ["a"]', schema
    )
    return {"mobpack.toml": HEAD + role("w") + role("j", "JUDGE") + repeat + steps}


def conversation(size):
    wiring = 'orchestrator = "a"\n[wiring]\nauto_wire_orchestrator = true\n'
    pair = role("a", "A", "tools.builtins = true") + role("b", "B", "tools.builtins = true")
    return {"mobpack.toml": HEAD + wiring + pair}


def python_tool(size):
    return {
        "mobpack.toml": HEAD
        + role("w", "ADDER", 'tools.python = ["add"]')
        + '[tools.add]\nfunction = "add.py:add"\n',
        "add.py": 'def add(a: int, b: int) -> int:\n    """Add."""\n    return a + b\n',
    }


def search(size):
    sources = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    text, chance = "".join(path.read_text("utf-8") for path in sources), random.Random(size)
    starts = [chance.randrange(len(text) - 3000) for _ in range(size)]
    assets = {f"assets/{n}.txt": text[start : start + 3000] for n, start in enumerate(starts)}
    return {"mobpack.toml": HEAD + role("w", "READER", "tools.builtins = true"), **assets}


def lead():
    return {"mobpack.toml": HEAD + 'orchestrator = "w"\n' + role("w")}


def reader(size):
    takes = '[input_schema]\nproperties.doc = { type = "string", format = "file" }\n'
    read = step("read", "w", "{{ params.prompt }}: {{ files.doc.text }}")
    return {"mobpack.toml": HEAD + takes + role("w") + read}


def writer(size):
    return {"mobpack.toml": HEAD + role("w", "WRITER", "tools.files = true")}


def items(size):
    return [f"ticket T-{number}" for number in range(size)]


def mapping(size):
    each = step("each", "w", "Sort {{ item }}", 'for_each = "params.items"')
    return {"mobpack.toml": HEAD + TAKES_ITEMS + role("w") + each}


def failing_after_a_map():
    last = step("last", "f", "{{ params.prompt }}", 'depends_on = ["each"]')
    return {"mobpack.toml": mapping(0)["mobpack.toml"] + role("f", "FLAKY") + last}


def code(size):
    tool = '[tools.shout]\nfunction = "shout.py:shout"\nread_only = true\n'
    each = '[flows.main.steps.each]\ntool = "shout"\nfor_each = "params.items"\n'
    return {
        "mobpack.toml": HEAD + TAKES_ITEMS + tool + each + 'arguments = { text = "{{ item }}" }\n',
        "shout.py": 'def shout(text: str) -> str:\n    """Shout."""\n    return text.upper()\n',
    }


def questions(size):
    parts = ['[flows.main.steps.q0]\nask = "{{ params.prompt }}?"\n']
    for n in range(1, size):
        parts.append(f'[flows.main.steps.q{n}]\nask = "And {n}?"\ndepends_on = ["q{n - 1}"]\n')
    return {"mobpack.toml": HEAD + "".join(parts)}


def skills(size):
    """Its member loads each of them."""
    files = {}
    for n, line in enumerate(documents.lines(size)):
        front = f"---\nname: s{n}\ndescription: {line}\n---\n"
        files[f"skills/s{n}/SKILL.md"] = front + "\n".join(documents.lines(10 + n % 7))
        files[f"skills/s{n}/references/notes.md"] = line
    listed = json.dumps([f"skills/s{n}" for n in range(size)])
    return {"mobpack.toml": HEAD + role("w", "SKILLED", f"skills = {listed}"), **files}
