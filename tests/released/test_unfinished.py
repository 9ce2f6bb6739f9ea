"""The runs that each release left unfinished still open, and go on from where they stood."""

import pytest

from tests.cli.commands import mobpack, mobpack_json
from tests.model_server import ModelServer, last_text
from tests.released.freeze import FOLDER, unpacked
from tests.released.freeze_unfinished import THROUGH_THE_LOOP

ARCHIVES = sorted((FOLDER / "unfinished").glob("*.tar.gz"))


@pytest.fixture(params=ARCHIVES, ids=lambda path: path.name)
def runs(request, tmp_path, monkeypatch, home):
    """The stored runs, by title."""
    monkeypatch.chdir(unpacked(request.param, tmp_path))
    monkeypatch.setenv("MOBPACK_HOME", str(tmp_path / "home"))
    return {run["title"]: run for run in mobpack_json("runs")}


def resume(run, answers, *options, status=0):
    """Returns the report, and the requests that the model got."""
    with ModelServer(answers) as server:
        report = mobpack_json("resume", run["run_id"], *options, status=status, env=server.env)
    return report, server.requests


def replies_in(request):
    return [each["content"] for each in request["messages"] if each["role"] == "assistant"]


def test_every_run_is_listed_as_it_was_left(runs):
    assert {title: run["status"] for title, run in runs.items()} == {
        "parked": "parked",
        "failed": "failed",
        "failed in a loop": "failed",
        "out of tokens": "failed",
        "detached": "interrupted",
        "killed": "interrupted",
    }


def test_a_parked_run_waits_and_goes_on_once_approved(runs):
    waiting, requests = resume(runs["parked"], [], status=4)
    (call,) = waiting["approvals"]
    assert call["tool"] == "stamp"
    assert requests == []

    report, requests = resume(runs["parked"], ["published"], "--approve", call["call_id"])

    assert report["result"] == "published"
    assert [last_text(request) for request in requests] == ["stamped"]


def test_a_run_killed_in_a_loop_repeats_only_the_call_under_way(runs):
    report, requests = resume(runs["killed"], ["good", "published"])

    assert report["result"] == "published"
    assert [last_text(request) for request in requests] == ["review draft two", "publish draft two"]
    assert replies_in(requests[-1]) == THROUGH_THE_LOOP


def test_a_detached_run_of_a_folder_that_is_gone(runs):
    report, requests = resume(
        runs["detached"], [*THROUGH_THE_LOOP, "published"], "--allow", "python"
    )

    assert report["result"] == "published"
    assert last_text(requests[0]) == "plan detached"


@pytest.mark.parametrize(
    ("title", "cause"),
    [
        ("failed", "step_error"),
        ("failed in a loop", "step_error"),
        ("out of tokens", "budget_exhausted"),
    ],
)
def test_a_failed_run_keeps_its_cause_and_finished_steps(runs, title, cause):
    report, requests = resume(runs[title], [], status=1)

    assert report["error"]["cause"] == cause
    assert report["outputs"]["plan"] == "outline"
    assert requests == []
    assert "draft two" in mobpack("logs", report["run_id"]).stdout


@pytest.mark.parametrize("title", ["failed", "failed in a loop", "out of tokens"])
def test_a_failed_run_is_retried_without_its_finished_steps(runs, title):
    def answer(request):
        return "good" if last_text(request).startswith("review") else "published"

    with ModelServer(answer) as server:
        run_id = runs[title]["run_id"]
        report = mobpack_json("retry", run_id, "--limit", "max_tokens=1000000", env=server.env)

    assert (report["run_id"], report["result"]) == (run_id, "published")
    asked = [last_text(request).splitlines()[-1] for request in server.requests]
    assert asked[-1] == "publish draft two"
    assert asked[:-1] in ([], ["review draft two"])
