"""Small teams to test with."""

import json

import tomli_w

import mobpack
from mobpack.packs.validation import validate
from mobpack_runtime.team import team_from_definition
from mobpack_runtime.team.definition.diagnostics import DefinitionError

HEAD = '[mobpack]\nname = "t"\nversion = "1"\n'
LEAD = HEAD + '[profiles.lead]\nmodel = "openai/m"\n'
MANIFEST = {"manifest.toml": HEAD}
PROFILE = {"model": "gpt-5.5"}


def write(folder, files):
    """A dict is written as JSON or TOML, by the file's name."""
    for name, content in files.items():
        if isinstance(content, dict):
            content = (tomli_w.dumps if name.endswith(".toml") else json.dumps)(content)
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def step(*depends_on, **fields):
    return {"role": "lead", "message": "go", "depends_on": list(depends_on), **fields}


def node(step_id, *depends_on):
    place = {"depends_on": list(depends_on), "depends_on_mode": "all"}
    return {"kind": "step", "step_id": step_id, **place}


def loop(loop_id, nodes, *depends_on, **fields):
    return {
        "kind": "repeat_until",
        "loop_id": loop_id,
        "depends_on": list(depends_on),
        "depends_on_mode": "all",
        "body": {"nodes": nodes},
        "until": eq("params.done"),
        "max_iterations": 3,
        **fields,
    }


def eq(path):
    return {"op": "eq", "path": path, "value": True}


def definition(steps=None, nodes=None, **fields):
    flow = {"steps": steps} | ({"root": {"nodes": nodes}} if nodes else {})
    flows = {"flows": {"main": flow}} if steps else {}
    return {"id": "t", "profiles": {"lead": PROFILE}, **flows, **fields}


def ours(steps, **flow):
    """The files of a mobpack.toml team with one flow."""
    team = {
        "mobpack": {"name": "t", "version": "1"},
        "profiles": {"lead": PROFILE},
        "flows": {"main": {"steps": steps, **flow}},
    }
    return {"mobpack.toml": team}


def errors_of(written):
    """The code and location of each error in a definition."""
    try:
        team_from_definition(written)
    except DefinitionError as error:
        return [(d.code, d.location) for d in error.diagnostics if d.severity == "error"]
    return []


def findings(folder, files):
    return validate(write(folder, files)).diagnostics


def rehearse(folder, prompt="go", **options):
    return mobpack.run(folder, prompt, model="rehearsal", **options)
