"""A placed member's tools: its own run on its host, and the shared ones on the controller."""

import pytest

from mobpack.packs.building import build
from mobpack.packs.opening import open_pack
from mobpack_runtime.engine.member_specs import MemberSpec
from mobpack_runtime.files.sources import NewFile, joined
from mobpack_runtime.providers.scripted import reply, tool_call
from mobpack_runtime.team import load_team
from mobpack_runtime.tools.builtins import FEATURES
from tests.scenarios.test_roster import ask
from tests.scenarios.world import results
from tests.team.teams import write
from tests.tools.helpers import source
from tests.tools.python.helpers import team
from tests.tools.python.test_run_files import CODE, run
from tests.tools.skill_folders import GUIDE, many

TEAM = """
[mobpack]
name = "kit"
version = "1"

[profiles.w]
model = "openai/test"
external_addressable = true
tools = { python = ["double"], memory = true, builtins = true }

[tools.double]
function = "tools/kit.py:double"
"""
KIT = "def double(number: int):\n    'Twice the number.'\n    return number * 2\n"


@pytest.mark.real_time  # its tool is a real process
async def test_python_tools_and_memory_are_the_hosts_and_the_task_list_is_shared(world, tmp_path):
    folder = write(tmp_path / "team", {"mobpack.toml": TEAM, "tools/kit.py": KIT})
    pack = await open_pack(build(folder, tmp_path / "kit.mobpack").path, world.trust)
    script = {
        "a": [
            tool_call("double", number=21),
            tool_call("memory_save", name="colour", text="teal"),
            tool_call("memory_search", query="teal"),
            tool_call("task_create", subject="Paint it"),
            "done",
        ],
        "b": [tool_call("memory_search"), tool_call("task_list"), "done"],
    }
    world.allow = ["python"]
    mob = await world.open(await load_team(pack), script, grants=["python"], features=FEATURES)
    for identity, host in zip("ab", world.hosts, strict=True):
        await mob.spawn(MemberSpec(identity, "w", runtime_mode="turn_driven", placement=host.id))
        assert (await ask(mob, identity, "go")).output == "done"

    doubled, _, recalled, _ = results(world.model.requests_from("a")[-1])
    assert (doubled, recalled) == (42, {"notes": {"colour": "teal"}})
    notes, listed = results(world.model.requests_from("b")[-1])
    assert notes == {"names": []}
    assert [task["subject"] for task in listed["tasks"]] == ["Paint it"]
    stores = [world.store, *world.host_stores]
    keys = [" ".join(dict(await store.scan(""))) for store in stores]
    assert ["/memory/" in names for names in keys] == [False, True, False]
    assert ["/task/" in names for names in keys] == [True, False, False]
    pack.close()


async def test_a_placed_member_loads_a_skill_and_reads_its_files(world, tmp_path):
    settings, files = many()
    folder = source(tmp_path / "team", settings + "external_addressable = true", files)
    pack = await open_pack(build(folder, tmp_path / "kit.mobpack").path, world.trust)
    calls = [
        tool_call("load_skill", name="b"),
        tool_call("read_skill_file", skill="b", path="references/forms.md"),
    ]
    mob = await world.open(await load_team(pack), {"a": [*calls, "done"]})
    await mob.spawn(MemberSpec("a", "w", runtime_mode="turn_driven", placement=world.hosts[0].id))
    assert (await ask(mob, "a", "go")).output == "done"

    request = world.model.requests_from("a")[-1]
    loaded, guide = results(request)
    assert "- b: Handles b." in request.system
    assert loaded.startswith("Steps for b.") and guide == GUIDE
    pack.close()


@pytest.mark.real_time  # its tool is a real process
async def test_a_placed_members_python_tool_has_the_runs_files(world, tmp_path):
    folder = team(tmp_path / "team", CODE)
    pack = await open_pack(build(folder, tmp_path / "kit.mobpack").path, world.trust)
    first = [run("put('out/a', look('in')['in/doc']), put('out/b', 'b')")]
    first += [reply(*[run(f"put('out/a', '{n}', 'a'), time.sleep(0.1)") for n in range(3)])]
    first += [run("os.remove('out/b')"), run("put('out/c', 'c'), 1 / 0")]
    script = {"lead": [*first, "done", run("[look('in'), look()]"), "done"]}
    world.allow = ["python"]
    mob = await world.open(await load_team(pack), script, grants=["python"], features=FEATURES)
    host = world.hosts[0].id
    await mob.spawn(MemberSpec("lead", "lead", runtime_mode="turn_driven", placement=host))

    report = await mob.run("go", files={"doc": NewFile.of("doc", "é")})
    assert [file.name for file in report.files] == ["a"]
    kept = await world.runtime.runs.open_files(report.run_id)
    assert sorted((await joined(kept.read("a"))).decode()) == ["0", "1", "2", "é"]
    await mob.run("again")
    assert results(world.model.requests_from("lead")[-1])[-1] == [{}, {}]
    pack.close()


@pytest.mark.real_time  # its tool is a real process
async def test_a_tool_on_a_host_is_confined_to_what_that_host_grants(world, tmp_path):
    files = write(tmp_path / "files", {"granted": "shared", "other": "hush"})
    reading = "def double(path: str):\n    'Read.'\n    return open(path).read()\n"
    source = write(tmp_path / "team", {"mobpack.toml": TEAM, "tools/kit.py": reading})
    pack = await open_pack(build(source, tmp_path / "kit.mobpack").path, world.trust)
    calls = [tool_call("double", path=str(files / name)) for name in ("granted", "other")]
    world.allow = ["python", f"read:{files / 'granted'}"]
    mob = await world.open(await load_team(pack), [*calls, "done"], grants=["python:unconfined"])
    await mob.spawn(MemberSpec("a", "w", runtime_mode="turn_driven", placement=world.hosts[0].id))
    await ask(mob, "a", "go")

    granted, other = results(world.model.requests[-1])
    assert granted == "shared"
    assert other["message"].endswith(f"--allow read:{files / 'other'}")
    pack.close()
