"""`mobpack eval`."""

import json
import threading
from xml.etree import ElementTree

import pytest

from tests.cli.commands import background, mobpack, mobpack_json, write_team
from tests.model_server import ModelServer, error, last_text

MARKUP = '</pre><script>alert(1)</script>]]>\x1b[2J\x00\n"&'


@pytest.fixture
def command(tmp_path):
    rows = "".join(f"c{n},task {n},good\n" for n in range(4))
    (tmp_path / "cases.csv").write_text("id,prompt,outputs.second\n" + rows)
    return "eval", write_team(tmp_path / "team"), "--cases", tmp_path / "cases.csv"


def one_is(answer):
    def script(body):
        is_that_case = "task 1" in json.dumps(body["messages"])
        return answer if is_that_case else "good"

    return script


def test_what_a_model_wrote_stays_text_in_each_output(command, tmp_path):
    xml, page = tmp_path / "out" / "report.xml", tmp_path / "report.html"
    with ModelServer(one_is(MARKUP)) as server:
        words = (*command, "-m", "openai/gpt-4o", "--junit", xml, "--html", page)
        done = mobpack(*words, "--min-pass", "0.8", status=1, env=server.env)
        report = mobpack_json(*command, "--min-pass", "75%", env=server.env)
    assert "75.0%      30.1% to 95.4%  3       1       0       0        $0.0006" in done.stdout
    assert "\x1b" not in done.stdout and "below 80.0%" in done.stderr
    assert (report["sides"][0]["pass_rate"], report["cost_usd"]) == (0.75, None)

    suite = ElementTree.parse(xml).find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("4", "1")
    failure = suite.find("testcase[@name='c1']/failure").text
    assert "<script>alert(1)</script>]]>\\x1b[2J" in failure
    assert f"FAIL  c1  {failure.splitlines()[-1]}\n" in done.stdout
    assert "<script" not in page.read_text() and "&lt;script&gt;" in page.read_text()


def test_errors_never_help_to_meet_the_bar(command):
    with ModelServer(one_is(error(400, "no such thing"))) as server:
        done = mobpack(*command, "--min-pass", "0.9", status=4, env=server.env)
        assert "ERROR c1  run " in done.stdout and "100.0%" in done.stdout
        mobpack(*command, "--min-pass", "0.75", env=server.env)


def test_after_a_kill_only_the_call_under_way_is_made_again(command):
    reached = threading.Event()

    def script(body):
        if len(server.requests) == 6:  # the second step of the third case
            reached.set()
            server.stopping.wait()
        return "good"

    with ModelServer(script) as server:
        with background(*command, "-j", "1", env=server.env) as process:
            assert reached.wait(60)
            process.kill()
        report = mobpack_json(*command, "-j", "1", env=server.env)
    assert (report["kept"], report["sides"][0]["passed"], report["tokens"]) == (2, 4, 8 * 15)
    assert [last_text(body) for body in server.requests[5:]] == ["then good"] * 2 + [
        "task 3",
        "then good",
    ]
    assert [run["status"] for run in mobpack_json("runs")] == ["completed"] * 4


def test_two_packs_are_compared(command, tmp_path):
    _, first, *cases = command
    second = write_team(tmp_path / "edited", second_message="better")
    with ModelServer(lambda body: "good" if last_text(body) == "better" else "bad") as server:
        shown = mobpack("eval", first, second, *cases, env=server.env).stdout
    assert f"{second} did better than {first} on 4 cases and worse on 0, of 4." in shown
    assert "+100.0 points may be noise (p = 0.125)" in shown


def test_nothing_is_called_for_an_evaluation_that_cannot_finish(command):
    with ModelServer() as server:
        refused = mobpack(*command, "--html", command[-1], status=2, env=server.env)
        unpriced = mobpack(*command, "--limit", "max_cost_usd=1", status=4, env=server.env)
    assert "name another file" in refused.stderr
    assert "no price is known for openai/test" in unpriced.stdout
    assert server.requests == []
