"""Going on with a run that failed, or that could not be resumed."""

import json

import pytest

from tests.cli.commands import mobpack, mobpack_json, write_team
from tests.model_server import Answer, ModelServer, error, last_text

LONG_OUTAGE = error(503, "down for the night", {"retry-after": "36000"})


@pytest.fixture
def folder(tmp_path):
    return write_team(tmp_path / "team")


def test_retry_after_an_outage_pays_only_for_the_step_that_failed(folder):
    with ModelServer(["one", LONG_OUTAGE, "two"]) as server:
        failed = mobpack("run", folder, "-p", "Go", "--json", status=1, env=server.env)
        run_id = json.loads(failed.stdout)["run_id"]
        assert f"mobpack retry {run_id}\n" in failed.stderr
        report = mobpack_json("retry", run_id, env=server.env)
    assert (report["run_id"], report["status"]) == (run_id, "completed")
    assert report["outputs"] == {"first": "one", "second": "two"}
    assert len(server.requests) == 3
    assert "then one" in last_text(server.requests[2])
    assert [run["status"] for run in mobpack_json("runs")] == ["completed"]


def test_retry_after_a_spent_budget_needs_a_higher_limit(folder):
    with ModelServer([Answer("one", output_tokens=5000), "two"]) as server:
        words = ("run", folder, "-p", "Go", "--limit", "max_tokens=5000", "--json")
        failed = mobpack(*words, status=1, env=server.env)
        run_id = json.loads(failed.stdout)["run_id"]
        (advice,) = (line for line in failed.stderr.splitlines() if "mobpack retry" in line)
        assert advice.endswith(f"mobpack retry {run_id} --limit NAME=N")
        assert "max_tokens" in mobpack("retry", run_id, status=1, env=server.env).stderr
        done = mobpack("retry", run_id, "--limit", "max_tokens=100000", env=server.env)
    assert done.stdout == "two\n"
    first, second = map(last_text, server.requests)
    assert first == "Go"
    assert second.endswith("then one")


def test_a_completed_or_cancelled_run_is_not_retried(folder):
    start = ("run", folder, "-p", "Go", "-m", "rehearsal")
    completed = mobpack_json(*start)["run_id"]
    cancelled = mobpack_json(*start, "--detach")["run_id"]
    mobpack("cancel", cancelled)
    for run_id, state in (completed, "completed"), (cancelled, "cancel"):
        refusal = mobpack_json("retry", run_id, status=2)["error"]["message"]
        assert run_id in refusal
        assert state in refusal
    assert {run["status"] for run in mobpack_json("runs")} == {"completed", "canceled"}


def test_resuming_with_a_wrong_key_leaves_the_run_interrupted(folder):
    with ModelServer([error(401, "bad key"), "one", "two"]) as server:
        run_id = mobpack("run", folder, "-p", "Go", "--detach", env=server.env).stdout.strip()
        said = mobpack("resume", run_id, status=1, env=server.env).stderr
        assert "OPENAI_API_KEY" in said
        assert f"mobpack resume {run_id}" in said
        assert [run["status"] for run in mobpack_json("runs")] == ["interrupted"]
        assert mobpack("resume", run_id, env=server.env).stdout == "two\n"


def test_a_reports_warnings_go_to_stderr_even_when_quiet(folder):
    with (folder / "mobpack.toml").open("a") as file:
        file.write('failure_policy = "continue"\n')
    with ModelServer(["one", error(400, "too rude")]) as server:
        done = mobpack("run", folder, "-p", "Go", "--quiet", "--json", env=server.env)
    warnings = json.loads(done.stdout)["warnings"]
    assert "too rude" in warnings[0]["message"]
    assert done.stderr.splitlines() == [f"warning: {each['message']}" for each in warnings]
