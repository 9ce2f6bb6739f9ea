"""What each release stored still opens, whole."""

import pytest

import mobpack
from mobpack.testing import ScriptedModel, reply, tool_call
from tests.cli.commands import mobpack as command
from tests.released.freeze import FOLDER, unpacked
from tests.scenarios.world import heard, results


@pytest.fixture(params=sorted(FOLDER.glob("*.tar.gz")), ids=lambda path: path.name, autouse=True)
def release(request, tmp_path, monkeypatch, home):
    monkeypatch.chdir(unpacked(request.param, tmp_path))
    monkeypatch.setenv("MOBPACK_HOME", str(tmp_path / "home"))


def test_the_pack_keys_and_trust_store():
    assert mobpack.verify("team.mobpack").name == "frozen"
    mobpack.init("new")
    mobpack.build("new", "trusted.mobpack", sign="me.key")
    mobpack.build("new", "revoked.mobpack", sign="gone.key")
    assert mobpack.verify("trusted.mobpack").signers
    with pytest.raises(mobpack.RefusedError, match="revoked"):
        mobpack.verify("revoked.mobpack")


def test_the_grant_and_the_recorded_case():
    replayed = command("run", "team.mobpack", "-p", "finished", "--replay", "case.json")
    assert (replayed.stdout, "differ" in replayed.stderr) == ("second\n", False)


def test_a_finished_run_and_its_events():
    (run,) = [run for run in mobpack.runs() if run.title == "finished"]
    assert mobpack.get_run(run.run_id).result == "second"
    assert "finished after first" in command("logs", run.run_id).stdout


async def test_a_mob_with_its_members_services_and_unfinished_work():
    recall = reply(tool_call("memory_search", query="teal"), tool_call("task_list"))
    model = ScriptedModel(writer=["second"], ada=[recall, "done"], other="ok")
    async with mobpack.open_runtime(mobpack.Host(default_llm_client=model)) as runtime:
        (run,) = [run for run in await runtime.runs.summaries() if run.title == "interrupted"]
        assert (await runtime.runs.wait(run.run_id)).result == "second"
        mob = await runtime.mob("frozen")
        (ada,) = mob.find_members({"shift": "day"})
        assert (ada.wired_to, mob.identities.status("ada").state) == (["other"], "active")
        assert (await heard(mob, "ada"))[1:] == ["remember", *"abcdef", "stamp"]
        await mob.decide(mob.approvals()[0].call_id, True)
        assert (await mob.wait_work("stamping")).output == "done"
        stamped, memory, tasks = results(model.requests_from("ada")[-1])[-3:]
        assert (stamped, "teal" in str(memory), "Sweep" in str(tasks)) == ("stamped", True, True)
        await mob.wait_work(await mob.send("other", "read"))
        assert "[Message from ada]\nheld for you" in await heard(mob, "other")
        assert [item.title for item in await mobpack.WorkGraph.of(mob).ready()] == ["Fix the login"]
        assert [each.name for each in await mobpack.Schedules.of(mob).live()] == ["one day"]
