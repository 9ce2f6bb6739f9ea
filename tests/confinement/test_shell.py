import subprocess
import sys
from pathlib import Path

import pytest

import mobpack
from mobpack.confinement import sandbox
from mobpack.tools.grants import add_grant
from mobpack_runtime.providers.scripted import tool_call
from tests.confinement.helpers import web_server
from tests.tools.helpers import play, solo, source
from tests.tools.test_grants import pack, team_of  # noqa: F401


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (work := tmp_path / "home" / "work").mkdir(parents=True)
    monkeypatch.chdir(work)
    monkeypatch.setenv("HOME", str(work.parent))
    return work


async def sh(*commands, allow=("shell",), **options):
    calls = [tool_call("shell", command=command) for command in commands]
    return (await play(solo(shell=True), *calls, allow=[*allow, "shell:unattended"], **options))[0]


async def test_the_shell_has_its_working_directory_without_mobpack_s_own(folder, monkeypatch):
    monkeypatch.setenv("MOBPACK_HOME", str(folder / ".mobpack"))
    (folder.parent / "diary").write_text("hush")
    commands = [
        "echo hi > made && cat made",
        "cat ~/diary",
        "echo x > ~/new",
        "head -c 6 runs.db",
        "mkdir -p .mobpack/config/grants",
        "mkdir -p runs.db-files/planted",
        "mv .mobpack elsewhere",
    ]
    made, *refused = await sh(*commands, storage=folder / "runs.db")
    assert (made["output"], (folder / "made").read_text()) == ("hi\n", "hi\n")
    assert all(each["exit_code"] for each in refused)
    assert refused[0]["denied"].endswith(f"--allow read:{folder.parent}/diary")
    assert refused[1]["denied"].endswith(f"--allow write:{folder.parent}")
    control = await sh(*commands, allow=["shell:unconfined"], storage=folder / "runs.db")
    assert [each["exit_code"] for each in control] == [0] * 7


@pytest.mark.parametrize("levels", [0, 1])
async def test_the_home_folder_needs_a_grant(folder, monkeypatch, levels):
    monkeypatch.chdir(wide := folder.parents[levels])
    with pytest.raises(mobpack.RefusedError) as refused:
        await sh("true")
    assert refused.value.facts["powers"] == [f"write:{wide}"]
    await sh("touch made", allow=["shell", "write:."])
    assert (wide / "made").exists()


async def test_the_shell_reaches_the_granted_hosts():
    with web_server() as server:
        url = f"http://127.0.0.1:{server.server_port}/"
        code = f"from urllib.request import urlopen; print(urlopen('{url}').read().decode())"
        command = f'{sys.executable} -c "{code}"'
        (refused,) = await sh(command)
        assert refused["denied"].endswith("--allow net:127.0.0.1")
        assert server.seen == []
        (answer,) = await sh(command, allow=["shell", "net:127.0.0.1"])
    assert answer == {"exit_code": 0, "output": "hello\n"}


@pytest.mark.parametrize("grant", ["read:/", "write:/"])
async def test_a_grant_of_the_root_leaves_temporary_files(folder, grant):
    (folder.parent / "diary").write_text("hush")
    (answer,) = await sh("rm $(mktemp) && cat ~/diary", allow=["shell", grant])
    assert answer == {"exit_code": 0, "output": "hush"}


async def test_folders_and_hosts_can_be_stored(pack, folder, monkeypatch):  # noqa: F811
    (folder / "data").mkdir()
    (folder / "data" / "a").write_text("a")
    signed = pack()
    grants = ["shell", "shell:unattended", "read:data", "net:api.test"]
    assert f"read:{folder}/data" in add_grant(await team_of(signed), grants).powers
    (other := folder.parent / "other").mkdir()
    monkeypatch.chdir(other)
    (answer,), _ = await play(signed, tool_call("shell", command=f"cat {folder}/data/a"))
    assert answer == {"exit_code": 0, "output": "a"}


async def test_where_nothing_can_confine_it_the_shell_needs_another_grant(monkeypatch):
    monkeypatch.setattr(sandbox, "obstacle", lambda: "no mechanism")
    with pytest.raises(mobpack.RefusedError, match="shell:unconfined"):
        await sh("touch ran", allow=["shell", "python:unconfined"])
    assert not Path("ran").exists()
    await sh("touch ran", allow=["shell:unconfined"])
    assert Path("ran").exists()


def test_a_system_that_forbids_user_namespaces_is_found_out(folder):
    """The limit is set in a namespace of the test's own."""
    forbidding = 'echo 0 > /proc/sys/user/max_user_namespaces && exec "$@"'
    team = source(folder / "team", "tools.shell = true")
    running = [sys.executable, "-m", "mobpack", "run", team, "-p", "go", "-m", "rehearsal"]
    command = ["unshare", "--map-root-user", "sh", "-c", forbidding, "sh", *running]
    done = subprocess.run([*command, "--allow", "shell"], capture_output=True, text=True)
    assert done.returncode == 3
    assert "it needs user namespaces" in done.stderr
    assert "--allow shell:unconfined" in done.stderr


async def test_a_link_that_a_command_plants_leads_the_next_nowhere(folder, monkeypatch):
    for name in ("shared", "private"):
        (folder.parent / name).mkdir()
        (folder.parent / name / "a").write_text(name)
    (folder / "data").symlink_to("../shared")
    (folder / "env").mkdir()
    (folder / "env" / "pyvenv.cfg").touch()
    monkeypatch.setenv("VIRTUAL_ENV", str(folder / "env"))
    monkeypatch.setenv("SSL_CERT_DIR", str(folder / "certificates"))
    planting = "for link in data env/lib certificates; do ln -sfn ~/private $link; done"
    reading = "cat ~/private/a"
    shared, _, private = await sh("cat data/a", planting, reading, allow=["shell", "read:data"])
    assert shared["output"] == "shared"
    assert private["exit_code"] == 1
    (in_a_later_run,) = await sh(reading)
    assert in_a_later_run["exit_code"] == 1
