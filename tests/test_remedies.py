"""An error states its problem. Each interface words the remedy."""

import ast
import json
import re
import traceback
from pathlib import Path

import pytest

import mobpack as api
from mobpack.api import remedies as python_remedies
from mobpack.api.mobs import open_team
from mobpack.cli import COMMANDS
from mobpack.cli import remedies as cli_remedies
from mobpack.server.client import _result_of
from mobpack_runtime.rpc import Connection
from tests.cli.commands import mobpack, signed_pack, write_team

ROOT = Path(__file__).parents[1]
PACKAGES = ("mobpack", "runtime_wasm/mobpack_runtime", "signing/mobpack_signing")
NAMES = "|".join(name for section in COMMANDS.values() for name in section)
ADVICE = re.compile(rf"(?<![\w-])(--[a-z]|-o\b)|(`|: )mobpack ({NAMES})\b")
# Words that are no error's remedy.
ALLOWED = (
    "`mobpack lock --upgrade` renews it",  # the heading of a lock file
    "A person must approve a tool call",  # only `mobpack serve --mcp` says it
    "To permit that, add: --allow",  # a line of the log, which no interface rewords
    "`uv tool install",
    " --hash=sha256:",  # a line for pip
)


def literals():
    for package in PACKAGES:
        for path in (ROOT / package).rglob("*.py"):
            if path.is_relative_to(ROOT / "mobpack/cli"):
                continue
            nodes = list(ast.walk(ast.parse(path.read_text())))
            docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
            for node in nodes:
                is_text = isinstance(node, ast.Constant) and isinstance(node.value, str)
                if is_text and node not in docstrings:
                    yield f"{path.relative_to(ROOT)}:{node.lineno}", node.value


def test_only_the_cli_names_a_flag_or_a_command():
    found = [
        (where, text)
        for where, text in literals()
        if " " in text  # a single word is another program's argument
        if ADVICE.search(text) and not any(words in text for words in ALLOWED)
    ]
    assert found == []


def test_each_remedy_has_an_error_and_each_case_a_remedy():
    raised = {text for where, text in literals() if "remedies.py" not in where}
    assert cli_remedies.REMEDIES.keys() <= raised
    assert python_remedies.REMEDIES.keys() <= cli_remedies.REMEDIES.keys()
    sources = (path.read_text() for package in PACKAGES for path in (ROOT / package).rglob("*.py"))
    cases = {case for source in sources for case in re.findall(r'\bcase="(\w+)"', source)}
    assert cases <= cli_remedies.REMEDIES.keys()


def plain(tmp_path):
    return write_team(tmp_path / "team")


def with_topic(tmp_path):
    return write_team(tmp_path / "team", "about {{ params.topic }}")


def with_shell(tmp_path):
    file = plain(tmp_path) / "mobpack.toml"
    file.write_text(file.read_text().replace('"Write."', '"Write."\ntools.shell = true'))
    return file.parent


def unsigned(tmp_path):
    return api.build(plain(tmp_path), tmp_path / "pair.mobpack").path


def from_a_stranger(tmp_path):
    return signed_pack(tmp_path)[0]


@pytest.mark.parametrize(
    ("make", "given", "code", "in_cli", "in_python"),
    [
        (plain, {"prompt": None}, "invalid_params", "--prompt TEXT", "prompt=TEXT"),
        (with_topic, {}, "invalid_params", "--param topic=VALUE", "params={'topic': VALUE}"),
        (plain, {"flow": "x"}, "flow_not_found", "main. Give --flow", "flow= with one of"),
        (plain, {"model": None}, "missing_key", "--model rehearsal", "model='rehearsal'"),
        (plain, {"model": None}, "missing_key", "--model local", "model='local'"),
        (plain, {"model": "x/y"}, "unknown_model", "--model rehearsal", "model='rehearsal'"),
        (with_shell, {}, "not_granted", "add: --allow shell", "allow=['shell']"),
        (unsigned, {}, "unsigned", "--trust-policy permissive", "policy='permissive'"),
        (from_a_stranger, {}, "unknown_signer", "--key KEY.pub", "trust_policy(['KEY.pub'])"),
    ],
)
def test_the_cli_and_python_use_their_own_words(tmp_path, make, given, code, in_cli, in_python):
    pack = make(tmp_path)
    given = {"prompt": "Go", "model": "rehearsal"} | given
    options = {name: value for name, value in given.items() if value}
    with pytest.raises(api.MobpackError) as raised:
        api.run(pack, **options)
    shown = "".join(traceback.format_exception_only(raised.value))
    assert raised.value.code == code
    assert in_python in shown
    assert not ADVICE.search(shown)

    flags = [f"--{name}={value}" for name, value in options.items()]
    done = mobpack("run", pack, *flags, "--json", status=raised.value.exit_status)
    printed = json.loads(done.stdout)["error"]
    assert printed["code"] == code
    assert in_cli in printed["message"]
    assert in_cli in done.stderr
    assert in_python not in done.stderr


def test_a_program_can_add_notes_of_its_own():
    error = api.RefusedError("no", code="not_granted", powers=["shell"])
    error.add_note("mine")
    assert error.__notes__ == ["If you accept that, pass allow=['shell']", "mine"]


@pytest.mark.parametrize(
    ("make", "given", "facts", "in_cli"),
    [
        (with_shell, {}, {"code": "not_granted", "powers": ["shell"]}, "--allow shell"),
        (with_topic, {}, {"code": "invalid_params", "name": "topic"}, "--param topic=VALUE"),
        (plain, {"flow": "x"}, {"code": "flow_not_found", "flows": ["main"]}, "--flow with"),
    ],
)
async def test_rpc_sends_the_facts_and_the_cli_words_them(tmp_path, make, given, facts, in_cli):
    host = api.Host(default_llm_client=api.ScriptedModel("ok"))
    async with open_team(make(tmp_path), None) as team, api.open_runtime(host) as runtime:
        params = {"prompt": "Go", **given}
        request = {"jsonrpc": "2.0", "id": 1, "method": "run/start", "params": params}
        frame = await Connection(runtime, team).handle(json.dumps(request))
    error = json.loads(frame)["error"]
    assert facts.items() <= error["data"].items()
    assert not ADVICE.search(error["message"])
    with pytest.raises(api.MobpackError) as raised:
        _result_of(frame)
    assert in_cli in cli_remedies.explain(raised.value)


@pytest.mark.parametrize("facts", [{}, {"powers": 3}, {"powers": [None, 3]}, {"case": ["x"]}])
def test_facts_of_another_version_leave_the_message_alone(facts):
    error = api.RefusedError("not granted", code="not_granted", **facts)
    assert cli_remedies.explain(error) == "not granted"
