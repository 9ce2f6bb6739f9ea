"""Recording a team's run and replaying it with `mobpack test`."""

import asyncio
import json
import random

import pytest
from click.testing import CliRunner

import mobpack
from mobpack.cli import main
from mobpack.testing import (
    RecordingModel,
    ScriptedModel,
    reply,
    run_case,
    run_case_async,
    save_case,
    tool_call,
)
from mobpack_runtime.agent.tools import Tool
from mobpack_runtime.errors import InputError
from mobpack_runtime.store.memory import MemoryStore
from tests.model_server import ModelServer
from tests.providers.teams import ROOM, TRIAGE, mobpack_command, write_team
from tests.virtual_time import pass_time, run_on_virtual_time


def record(team, model, prompt="Errors doubled", **options):
    recorder, path = RecordingModel(model), team / "tests" / "case.json"
    running = mobpack.run_async(team, prompt, model=recorder, storage=MemoryStore(), **options)
    report = run_on_virtual_time(running)
    save_case(path, recorder.recording, report, None, {"prompt": prompt})
    return path, report


def edit(path, **fields):
    path.write_text(json.dumps(json.loads(path.read_text()) | fields))


def invoke(*arguments):
    return CliRunner().invoke(main, ["test", *map(str, arguments)], catch_exceptions=False)


@pytest.fixture
def team(tmp_path):
    return write_team(tmp_path)


@pytest.fixture
def case(team):
    return record(team, ScriptedModel(analyst=lambda r: r.member, lead="Roll back."))[0]


def test_a_recorded_run_replays_and_passes_with_no_server_and_no_key(team):
    path = team / "tests" / "first.json"
    with ModelServer() as server:
        key = server.env["OPENAI_API_KEY"]
        run = "run", team, "--prompt", "Errors doubled", "--json"
        live = mobpack_command(*run, "--record", path, env=server.env)
    assert live.returncode == 0, live.stderr
    assert key not in path.read_text() and server.origin not in path.read_text()
    again = mobpack_command(*run, "--replay", path)
    assert json.loads(again.stdout)["outputs"] == json.loads(live.stdout)["outputs"]
    done = mobpack_command("test", team)
    assert (done.returncode, done.stdout) == (0, f"ok    {path}\n1 passed, 0 failed\n")


def test_a_changed_prompt_fails_with_a_diff_unless_drift_is_allowed(team, case):
    write_team(team.parent, TRIAGE.replace("Investigate:", "Look into:"))
    done = invoke(team)
    assert done.exit_code == 1
    assert done.output.count("-Investigate: Errors doubled\n      +Look into: Errors doubled") == 1
    assert "recorded with" not in done.output
    allowed = invoke(team, "--allow-drift", "--json")
    assert allowed.exit_code == 0 and len(json.loads(allowed.stdout)["cases"][0]["drifts"]) == 3


def test_calls_that_are_no_longer_made_are_drift(team, case):
    write_team(team.parent, TRIAGE.replace("count = 3", "count = 2"))
    with pytest.raises(AssertionError, match="recorded calls not made: 1"):
        run_case(team, case).assert_passed()


@pytest.mark.parametrize(
    ("expect", "failure"),
    [
        ({"result_contains": ["Roll"], "max_model_calls": 4, "tools_not_called": ["peers"]}, None),
        ({"status": "failed"}, "status: expected failed, got completed"),
        ({"result": "Wait."}, "-Wait.\n+Roll back."),
        ({"result": None}, "result differs"),
        ({"outputs": {"summary": "x"}}, "outputs.summary: that step gave no output"),
        ({"result_contains": ["forward"]}, "'forward' is not in the result"),
        ({"result_schema": {"type": "object"}}, "result_schema:"),
        ({"error_contains": "quota"}, "error_contains:"),
        ({"tools_called": ["peers"]}, "peers was never called"),
        ({"max_model_calls": 3}, "at most 3, got 4"),
    ],
)
def test_each_expectation_is_checked(team, case, expect, failure):
    edit(case, expect=expect)
    failures = run_case(team, case).failures
    assert [failure in found for found in failures] == [True] if failure else not failures


def test_recording_again_keeps_the_authors_checks(team, case):
    edit(case, description="Mine", expect={"result_contains": ["Roll"]})
    record(team, ScriptedModel("Roll on."))
    saved = json.loads(case.read_text())
    assert saved["description"] == "Mine"
    assert saved["expect"] == {"status": "completed", "result_contains": ["Roll"]}


def test_a_newer_case_is_refused_untouched(team, case):
    edit(case, version=2)
    before = case.read_bytes()
    with pytest.raises(InputError, match="upgrade mobpack"):
        record(team, ScriptedModel("x"))
    assert case.read_bytes() == before


@pytest.mark.parametrize("taken", ["mobpack.toml", "tests"])
def test_recording_over_what_is_no_case_is_refused_before_any_call(team, case, taken):
    source = (team / "mobpack.toml").read_bytes()
    with ModelServer("ok") as server:
        words = ["run", str(team), "-p", "x", "-m", "openai/test", "--record", str(team / taken)]
        refused = CliRunner().invoke(main, words, env=server.env)
    assert (refused.exit_code, server.requests) == (2, [])
    assert "name a new file" in refused.output
    assert (team / "mobpack.toml").read_bytes() == source


def test_a_damaged_case_can_be_recorded_again(team, case):
    case.write_bytes(case.read_bytes()[:-20])
    run_case(team, record(team, ScriptedModel("ok"))[0]).assert_passed()


def test_a_secret_from_the_environment_is_not_saved(team, monkeypatch):
    monkeypatch.setenv("PAGER_TOKEN", "pd-0123456789abcdef")
    path, _ = record(team, ScriptedModel("ok"), "Use pd-0123456789abcdef")
    assert "0123456789abcdef" not in path.read_text()
    run_case(team, path).assert_passed()


@pytest.mark.parametrize("secret", ["pd-0123456789abcdef", "0123456789abcdef" * 2])
def test_a_secret_that_a_tool_gives_is_no_drift_and_is_in_no_diff(team, secret, monkeypatch):
    async def look(*_):
        return f"{word} {secret}"

    def analyst(request):
        return "ok" if request.messages[-1].role == "tool" else tool_call("look")

    monkeypatch.setenv("PAGER_TOKEN", secret)
    word, tools = "Use", [Tool("look", "Look.", {"type": "object"}, look)]
    path, _ = record(team, ScriptedModel(analyst=analyst, lead="Done."), tools=tools)
    run_case(team, path, tools=tools).assert_passed()
    word = "Try"
    shown = "".join(run_case(team, path, tools=tools).problems())
    assert "Try [key hidden]" in shown and secret not in shown


def test_a_case_saved_on_windows_passes_and_a_bad_one_is_named(team, case):
    bad = case.with_name("bad.json")
    bad.write_bytes(case.read_bytes())
    edit(bad, expect={"result_contain": ["x"]})
    case.write_bytes(b"\xef\xbb\xbf" + case.read_bytes().replace(b"\n", b"\r\n"))
    done = invoke(team)
    assert done.exit_code == 1 and "1 passed, 1 failed" in done.output
    assert "unknown field `result_contain` - at `$.expect`" in done.output


def test_a_folder_with_no_case_says_how_to_record_one(team):
    done = invoke(team)
    assert done.exit_code == 2 and "--record" in done.output


def test_a_call_that_lost_a_race_loses_it_again(tmp_path):
    racing = TRIAGE.replace('dispatch_mode = "fan_in"', 'collection_policy = { type = "any" }')
    asked, won = [], asyncio.Event()

    async def the_last_is_quickest(request):
        asked.append(request.member)
        if len(asked) == 3:
            won.set()
        else:
            await won.wait()
            await pass_time(0.1)
        return request.member

    team = write_team(tmp_path, racing)
    path, report = record(team, ScriptedModel(analyst=the_last_is_quickest, lead="Done."))
    assert asked[-1] in str(report.outputs["findings"])
    run_case(team, path).assert_passed()


def test_a_call_that_timed_out_times_out_again(tmp_path):
    team = write_team(tmp_path, TRIAGE + "timeout_ms = 200")
    model = ScriptedModel(analyst="a", lead=lambda _: pass_time(60))
    path, report = record(team, model)
    assert report.status == "failed" and model.requests_from("lead")
    edit(path, expect={"status": "failed", "error_contains": report.error.message})
    run_on_virtual_time(run_case_async(team, path)).assert_passed()


@pytest.mark.parametrize("seed", range(12))
def test_peers_that_talked_in_any_order_replay_without_drift(tmp_path, seed):
    chance = random.Random(seed)

    async def lead(request):
        await pass_time(chance.random() / 100)
        last = request.messages[-1]
        if all(message.role == "user" for message in request.messages):
            return tool_call("peers")
        if last.role == "tool" and last.blocks[0].name == "peers":
            peers = json.loads(last.blocks[0].content)["peers"]
            return reply(
                *(tool_call("send_message", peer_id=p["peer_id"], body="?") for p in peers)
            )
        return f"I have read {len(request.messages)} messages."

    async def expert(request):
        await pass_time(chance.random() / 50)
        if request.messages[-1].role == "tool":
            return "Told."
        mode = chance.choice(["queue", "steer"])
        return tool_call("reply_to_peer", body=f"{request.member} is fine", handling_mode=mode)

    team, model = write_team(tmp_path, ROOM), ScriptedModel(lead=lead, expert=expert)
    path, report = record(team, model)
    assert report.status == "completed" and len(model.requests_from("expert")) == 6
    run_case(team, path).assert_passed()
