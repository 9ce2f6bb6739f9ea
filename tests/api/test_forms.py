import asyncio
import contextvars
import signal
import threading
import warnings

import pytest

import mobpack
import mobpack.testing
from mobpack.api.mobs import open_providers


@pytest.fixture
def team(tmp_path, home):
    mobpack.init(tmp_path / "team")
    return tmp_path / "team"


@pytest.fixture(params=["plain", "async"])
def call(request):
    async def call(name, *args, **options):
        if request.param == "plain":
            return getattr(mobpack, name)(*args, **options)
        return await getattr(mobpack, f"{name}_async")(*args, **options)

    return call


async def test_runs_are_managed_inside_an_event_loop(team, call):
    failed = await call("run", team, "Hi", model="rehearsal", client=mobpack.ScriptedModel())
    assert failed.status == "failed"
    done = await call("retry", failed.run_id)
    assert (await call("get_run", done.run_id)).status == "completed"
    events = []
    await call("logs", done.run_id, events.append)
    assert events[-1]["kind"]["type"] == "flow_completed"

    first, second = [await call("run", team, "Hi", model="rehearsal", detach=True) for _ in "12"]
    await call("resume", first.run_id)
    await call("cancel", second.run_id)
    assert [run.status for run in await call("runs")] == ["canceled", "completed", "completed"]
    with pytest.raises(mobpack.InputError, match="there is no run"):
        await call("get_run", "none")


async def test_packs_are_handled_inside_an_event_loop(team, tmp_path, call):
    key = mobpack.keygen(tmp_path / "me.key")
    mobpack.add_key(key.public_file)
    pack = tmp_path / "team.mobpack"
    built = await call("build", team, pack)
    await call("sign", pack, key.private_file)
    assert (await call("verify", pack)).digest == built.digest
    assert (await call("validate", pack)).valid
    assert (await call("inspect", pack))["digest"] == built.digest
    assert (await call("diff", pack, team)).prompts == []
    assert (await call("unpack", pack, tmp_path / "out")).digest == built.digest


async def test_a_case_is_replayed_inside_an_event_loop(team):
    async with open_providers() as providers:
        model = mobpack.testing.RecordingModel(providers)
        report = await mobpack.run_async(team, "Hi", model="rehearsal", client=model)
    case = team.with_name("case.json")
    mobpack.testing.save_case(case, model.recording, report, None, {"prompt": "Hi"})
    assert mobpack.testing.run_case(team, case).problems() == []


async def test_a_plain_function_keeps_the_callers_context(team):
    request = contextvars.ContextVar("request")
    request.set("mine")
    seen = []
    mobpack.run(team, "Hi", model="rehearsal", on_start=lambda _: seen.append(request.get()))
    assert seen == ["mine"]


def test_interrupting_a_notebooks_cell_leaves_its_run_resumable(team):
    class Interrupting(mobpack.Feature):
        async def turn_note(self, identity):
            if first.acquire(blocking=False):
                signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            await asyncio.Event().wait()

    async def cell():
        mobpack.run(team, "Hi", model="rehearsal", features=[lambda mob: Interrupting()])

    first = threading.Lock()
    loop = asyncio.new_event_loop()  # like a notebook's, it leaves SIGINT to Python
    with pytest.raises(KeyboardInterrupt):
        loop.run_until_complete(cell())
    loop.close()
    (run,) = mobpack.runs()
    assert run.status == "interrupted"
    assert mobpack.resume(run.run_id).status == "completed"


async def test_running_a_folder_warns_of_the_files_left_out(team):
    with warnings.catch_warnings(action="error", category=mobpack.PackWarning):
        mobpack.run(team, "Hi", model="rehearsal")
    (team / "assets").mkdir(exist_ok=True)
    (team / "assets" / "credentials.json").write_text("{}")
    with pytest.warns(mobpack.PackWarning, match="left out: assets/credentials.json"):
        mobpack.run(team, "Hi", model="rehearsal")
    with pytest.warns(mobpack.PackWarning, match="left out: assets/credentials.json"):
        async with mobpack.open_mob(team):
            pass
