import asyncio
import os
import subprocess
import sys

import psutil
import pytest

import mobpack
from mobpack_runtime.limits.tools import SHELL_OUTPUT_BYTES
from mobpack_runtime.providers.scripted import ScriptedModel, tool_call
from tests.model_server import Answer, ModelServer
from tests.scenarios.world import results, until
from tests.tools.helpers import offered, play, skip_ahead, solo, source

UNATTENDED = ["shell", "shell:unattended"]
# A plain child, one in a group of its own, an orphan in one, and one in a session of its own.
# Each notes its id only once it has moved there.
TREE = """
job='echo $$ >> pids; exec sleep 600'
: > pids
sh -c "$job" &
timeout 600 sh -c "$job" &
(timeout 600 sh -c "$job" &)
setsid sh -c "$job" &
until [ $(wc -l < pids) -eq 4 ]; do sleep 0.01; done
touch started; wait
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture(params=["shell", "shell:unconfined"])
def grants(request):
    return [request.param, "shell:unattended"]


async def sh(command, allow=UNATTENDED, **arguments):
    call = tool_call("shell", command=command, **arguments)
    return (await play(solo(shell=True), call, allow=allow))[0][0]


async def all_ended(folder):
    """A confined process's own id means nothing here, so they are found by their folder."""

    def sleeping():
        found = psutil.process_iter(["cwd", "name"])
        return [each for each in found if each.info == {"cwd": str(folder), "name": "sleep"}]

    await until(lambda: not sleeping())
    return len((folder / "pids").read_text().split())


async def test_a_command_gives_its_exit_code_and_both_streams():
    answer = await sh(r"echo é; printf '\377' >&2; cat; exit 3")
    assert answer == {"exit_code": 3, "output": "é\n\ufffd"}


async def test_the_shell_needs_the_profile_and_the_grant():
    with pytest.raises(mobpack.RefusedError, match=r"pass allow=\['shell'\]$"):
        await play(solo(shell=True), allow=["shell:unattended"])
    assert "shell" not in offered((await play(solo(), allow=UNATTENDED))[1])


@pytest.mark.parametrize("approved", [True, False])
async def test_a_command_waits_for_a_person_by_default(folder, approved):
    model = ScriptedModel([tool_call("shell", command="echo ran >> log"), "done"])
    parked = await mobpack.run_async(solo(shell=True), "go", model=model, allow=["shell"])
    assert parked.status == "parked" and not (folder / "log").exists()
    decisions = {parked.approvals[0].call_id: approved}
    report = await mobpack.resume_async(parked.run_id, decisions, model=model, allow=["shell"])
    assert report.status == "completed"
    if approved:
        assert (folder / "log").read_text() == "ran\n"
    else:
        assert results(model.requests[-1])[0]["error"] == "denied"
        assert not (folder / "log").exists()


async def test_a_command_sees_no_secret_of_the_environment(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "hunter2")
    monkeypatch.setenv("DATABASE_URL", "postgres://me:hunter2@db")
    output = (await sh("env"))["output"]
    assert "PATH=" in output and "hunter2" not in output


async def test_long_output_keeps_its_start_and_its_end():
    output = (await sh("seq 1000000"))["output"]
    assert output.startswith("1\n2\n") and output.endswith("\n1000000\n")
    assert "bytes left out]" in output and len(output) < SHELL_OUTPUT_BYTES + 100


async def test_a_timeout_kills_the_whole_tree_and_shows_the_output_so_far(
    folder, monkeypatch, grants
):
    running = asyncio.create_task(sh("echo so far" + TREE, grants, timeout_seconds=60))
    await until((folder / "started").exists)
    await skip_ahead(monkeypatch, 60)
    answer = await running
    assert answer["error"] == "timed_out" and "so far" in answer["message"]
    assert await all_ended(folder) == 4


async def test_a_cancel_kills_the_whole_tree(folder, grants):
    model = ScriptedModel([tool_call("shell", command=TREE)])
    spec = mobpack.MobBootstrapSpec.ephemeral(
        solo(shell=True), default_llm_client=model, allow=grants
    )
    async with mobpack.open_mob(spec) as mob:
        run_id = await mob.start_run("go")
        await until((folder / "started").exists)
        assert (await mob.cancel_run(run_id)).status == "canceled"
        assert await all_ended(folder) == 4
    assert asyncio.all_tasks() == {asyncio.current_task()}


async def test_a_command_does_not_outlive_a_killed_runtime(folder, grants):
    call = "shell", {"command": "sleep 600 & echo $$ $! > pids; touch started; wait"}
    command = ["run", source(folder / "team", "tools.shell = true"), "-p", "go"]
    command += [f"--allow={power}" for power in grants]
    with (
        ModelServer([Answer(calls=[call])]) as server,
        subprocess.Popen(
            [sys.executable, "-m", "mobpack", *command], env=os.environ | server.env
        ) as runtime,
    ):
        try:
            await until((folder / "started").exists)
            children = 1 if "shell" in grants else 2  # an unconfined command has a guard
            await until(lambda: len(psutil.Process(runtime.pid).children()) == children)
        finally:
            runtime.kill()
    assert await all_ended(folder) == 2


async def test_a_command_leaves_no_process_of_ours():
    before = set(psutil.Process().children())
    await sh("true")
    assert set(psutil.Process().children()) <= before


async def test_a_background_job_neither_holds_the_call_nor_outlives_it(folder, grants):
    answer = await sh("sleep 600 & echo $! > pids; echo hi", grants)
    assert answer == {"exit_code": 0, "output": "hi\n"}
    assert await all_ended(folder) == 1


@pytest.mark.parametrize("arguments", [{"timeout_seconds": 10**6}, {"command": "echo \0"}])
async def test_a_bad_call_is_an_error_for_the_model(arguments):
    assert "error" in await sh(**{"command": "true"} | arguments)
