"""A run that asks is answered over REST and by an assistant."""

from tests.cli.teams import asking
from tests.polling import wait_until
from tests.server.support import Served, cli
from tests.server.test_mcp import assistant

NUMBER = '{ type = "integer" }'


def test_rest_answers_a_run_that_a_terminal_left_parked(tmp_path, model):
    team = asking(tmp_path / "t", NUMBER)
    cli("run", team, status=4)
    with Served(team, "--drain", "0") as server:
        http = server.http
        run = f"/v1/runs/{http.get('/v1/runs').json()['runs'][0]['run_id']}"
        wait_until(lambda: http.get(run).json()["questions"])
        question = {"question_id": http.get(run).json()["questions"][0]["question_id"]}
        refused = http.post(f"{run}/answer", json=question | {"value": "x"})
        assert refused.json()["error"]["code"] == "invalid_answer"
        assert http.post(f"{run}/answer", json=question | {"value": 7}).status_code == 200
        assert http.post(f"{run}/wait", json={}).json()["result"] == 7
        late = http.post(f"{run}/answer", json=question | {"value": 8})
        assert late.json()["error"]["code"] == "question_not_found"


async def test_an_assistant_gets_each_question_and_then_the_result(tmp_path, model):
    team = asking(tmp_path / "t", NUMBER)
    file = team / "mobpack.toml"
    second = '[flows.main.steps.why]\ndepends_on = ["law"]\nask = "Why {{ steps.law }}?"\n'
    file.write_text(file.read_text() + second)
    async with assistant(team) as client:

        async def answer(parked, value):
            (question,) = parked["questions"]
            ids = {"run_id": parked["run_id"], "question_id": question["question_id"]}
            return (await client.call_tool("run_answer", ids | {"value": value})).structured_content

        first = (await client.call_tool("flow_main", {})).structured_content
        assert (await answer(first, "x"))["error"] == "invalid_answer"
        second = await answer(first, 7)
        assert (second["status"], second["questions"][0]["text"]) == ("parked", "Why 7?")
        assert (await answer(second, "Because"))["result"] == "Because"


def test_the_list_says_which_runs_await_a_person_whether_driven_or_parked(tmp_path, model):
    team = asking(tmp_path / "t", NUMBER)
    cli("run", team, status=4)
    with Served(team, "--drain", "0") as server:

        def states():
            return [(run["status"], run["awaits"]) for run in server.rpc("run/list")["runs"]]

        run_id = server.rpc("run/start")["run_id"]
        wait_until(lambda: states() == [("running", "answer"), ("parked", "answer")])
        report = server.rpc("run/get", run_id=run_id)
        assert report["awaits"] == "answer"
        question_id = report["questions"][0]["question_id"]
        server.rpc("run/answer", run_id=run_id, question_id=question_id, value=7)
        assert server.rpc("run/wait", run_id=run_id)["awaits"] is None
        assert states()[0] == ("completed", None)
