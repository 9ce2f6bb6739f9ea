"""Costs in a terminal."""

import json

from mobpack.prices.cache import cache_file
from tests.cli.commands import mobpack, mobpack_json, write_team
from tests.model_server import Answer, ModelServer

QUARTER = Answer("ok", input_tokens=60_000, output_tokens=10_000)  # with gpt-4o


def test_a_cost_is_shown_limited_and_kept_when_the_table_changes(tmp_path):
    team = write_team(tmp_path / "team")
    with ModelServer(QUARTER) as server:
        words = ("run", team, "-p", "Go", "-m", "openai/gpt-4o", "--limit", "max_cost_usd=0.20")
        failed = mobpack(*words, status=1, env=server.env)
        assert "1 model call, $0.2500): the budget of $0.2 is spent" in failed.stderr
        (run,) = mobpack_json("runs")

        cache_file().write_bytes(cache_file().read_bytes().replace(b"[0,2.5,10.0,", b"[0,5,20,"))
        report = mobpack_json("retry", run["run_id"], "--limit", "max_cost_usd=1", env=server.env)
    assert report["accounting"]["cost_usd"] == 0.25 + 0.5


def test_a_model_with_no_price_is_not_called_under_the_limit(tmp_path):
    team = write_team(tmp_path / "team")
    with ModelServer() as server:
        words = ("run", team, "-p", "Go", "--limit", "max_cost_usd=1", "--json")
        failed = mobpack(*words, status=1, env=server.env)
        assert "no price is known for openai/test" in failed.stderr
        assert server.requests == []
        advice = failed.stderr.rpartition("mobpack ")[2].split()
        assert advice == [
            "retry",
            json.loads(failed.stdout)["run_id"],
            "--limit",
            "max_cost_usd=null",
        ]
        assert "2 model calls, cost unknown)" in mobpack(*advice, env=server.env).stderr


def test_members_are_listed_by_cost_and_a_rehearsal_is_free(tmp_path):
    mobpack("init", tmp_path / "team")
    run = ("run", tmp_path / "team", "-p", "Go", "--limit", "max_cost_usd=0.6", "-m")
    with ModelServer(QUARTER) as server:
        shown = mobpack(*run, "openai/gpt-4o", env=server.env).stderr
    (line,) = (line for line in shown.splitlines() if line.startswith("Cost by member: "))
    assert line.endswith("assessor $0.2500, investigator $0.2500, lead $0.2500")
    assert mobpack_json(*run, "rehearsal")["accounting"]["cost_usd"] == 0
