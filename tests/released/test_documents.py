"""A release's guests, files, questions and search index still work."""

from pathlib import Path

import pytest

from tests.model_server import Answer, ModelServer, last_text
from tests.released.freeze import FOLDER, unpacked
from tests.released.freeze_documents import KEPT_TOKEN
from tests.server.support import Served

ARCHIVES = sorted((FOLDER / "documents").glob("*.tar.gz"))


@pytest.mark.parametrize("archive", ARCHIVES, ids=lambda path: path.name)
def test_a_guest_answers_its_run_and_has_spent_what_it_had(archive, tmp_path, monkeypatch, home):
    monkeypatch.chdir(unpacked(archive, tmp_path))
    monkeypatch.setenv("MOBPACK_HOME", str(tmp_path / "home"))
    owner, guest = Path("tokens.txt").read_text().split()
    search = Answer(calls=[("search_assets", {"query": "greetings"})])
    with (
        ModelServer([search, "Dear Ana", "Dear Ben"]) as model,
        Served("team.mobpack", env=model.env | KEPT_TOKEN) as server,
    ):
        (holder,) = server.rpc("grant/usage", owner, mob_id="letters")["holders"]
        assert (holder["principal"], holder["limits"]["max_tokens"]) == ("kim", 5_000)
        assert holder["used"]["tokens"] > 0 and holder["used"]["cost_usd"] > 0

        (run,) = server.rpc("run/list", guest)["runs"]
        run_id = run["run_id"]
        (question,) = server.rpc("run/get", guest, run_id=run_id)["questions"]
        answer = {"question_id": question["question_id"], "value": "Warmly"}
        server.rpc("run/answer", guest, run_id=run_id, **answer)
        assert server.rpc("run/wait", guest, run_id=run_id)["result"] == ["Dear Ana", "Dear Ben"]
    assert last_text(model.requests[0]) == "Warmly to Ana on the lease"
    assert "Open with a first name" in last_text(model.requests[1])
