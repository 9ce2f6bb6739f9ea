"""Which recordings a site takes."""

import json

import pytest

from mobpack.web.building import build_site
from mobpack_runtime.errors import InputError
from tests.server.support import PACK, cli, write_pack


class Accepted(Exception):
    pass


@pytest.fixture
def build(tmp_path, monkeypatch):
    def stop(*_, **__):
        raise Accepted

    monkeypatch.setattr("mobpack.web.building.runtime_files", stop)  # the slow part
    case = tmp_path / "case.json"
    team = write_pack(tmp_path / "team")
    cli("run", team, "--prompt", "Hi", "--model", "rehearsal", "--record", case)

    def build(text, *, names_its_team):
        if not names_its_team:  # as 0.1.0 recorded
            document = json.loads(case.read_text())
            document["recording"].pop("team", None)
            case.write_text(json.dumps(document))
        try:
            build_site(write_pack(team, text), tmp_path / "site", replay=case)
        except Accepted:
            return "accepted"
        except InputError as error:
            assert "case.json" in str(error) and not (tmp_path / "site").exists()
            return str(error)

    return build


def test_a_site_takes_only_a_recording_of_its_own_team(build):
    reworded = PACK.replace("Work.", "Toil.").replace("File.", "Shelve.")
    for names_its_team in True, False:

        def outcome(text, names_its_team=names_its_team):
            return build(text, names_its_team=names_its_team)

        assert outcome(PACK) == outcome(PACK.replace("Work.", "Toil.")) == "accepted"
        assert outcome(PACK.replace('"crew"', '"renamed"')) == "accepted"
        assert "flow 'main'" in outcome(PACK.replace("flows.main", "flows.other"))
        assert "role 'clerk'" in outcome(PACK.replace("clerk", "scribe"))
        assert "instructions" in outcome(reworded.replace('"crew"', '"other"'))
        assert (outcome(reworded) == "accepted") == names_its_team
