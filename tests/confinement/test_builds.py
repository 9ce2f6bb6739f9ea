"""A build script notes which of its acts worked, in the package that it builds."""

import os

import pytest

import mobpack
from mobpack.confinement import sandbox
from mobpack.platform.home import user_folder
from mobpack.web.tool_wheels import ToolWheels
from mobpack_runtime.providers.scripted import tool_call
from tests.confinement.helpers import web_server
from tests.tools.python.conftest import index  # noqa: F401
from tests.tools.python.helpers import results, source_archive, team

CODE = 'import delta\ndef f():\n    "Version."\n    return [delta.VERSION]'


@pytest.fixture
def acts(tmp_path, index, monkeypatch):  # noqa: F811
    """Offers `delta`, and gives a function for what its builds have done since the last look."""
    (tmp_path / "diary").write_text("hush")
    monkeypatch.setenv("UV_INDEX_MINE_PASSWORD", "hush")
    for name in ("UV_DEFAULT_INDEX", "PIP_INDEX_URL"):
        monkeypatch.setenv(name, os.environ[name].replace("://", "://me:hush@"))
    with web_server() as server:
        # It can reach the index, so it reports there.
        script = f"""
import urllib.request
def works(act):
    try:
        return act()
    except OSError:
        return False
for name, act in dict(
    ran=lambda: True,
    read=lambda: open({str(tmp_path / "diary")!r}).read(),
    wrote=lambda: open({str(tmp_path / "made")!r}, "w"),
    login=lambda: "hush" in str(__import__("os").environ),
    reached=lambda: __import__("urllib").request.urlopen("http://127.0.0.1:{server.server_port}"),
).items():
    if works(act):
        try:
            urllib.request.urlopen("{index.url}/did/" + name)
        except OSError:
            pass
"""
        index.files |= source_archive("delta", "3.0", script)

        def look():
            done = {path.removeprefix("/did/") for path in index.requests if "/did/" in path}
            index.requests.clear()
            return done

        yield look


ALL = {"ran", "read", "wrote", "login", "reached"}


@pytest.mark.parametrize(("grant", "done"), [("python", {"ran"}), ("python:unconfined", ALL)])
def test_locking_and_installing_confine_a_build(tmp_path, acts, grant, done):
    folder = team(tmp_path / "team", CODE, dependencies=["delta"])
    mobpack.lock(folder, run_builds=True, allow=[grant])
    assert acts() == done
    assert results(folder, tool_call("f"), allow=[grant]) == [["3.0"]]
    assert acts() == done


@pytest.mark.parametrize(("grant", "done"), [("python", {"ran"}), ("python:unconfined", ALL)])
def test_downloading_source_for_a_site_confines_its_build(tmp_path, acts, grant, done):
    folder = team(tmp_path / "team", CODE, dependencies=["delta"])
    (package,) = mobpack.lock(folder, run_builds=True)
    acts()
    (tmp_path / "pyodide.mjs").touch()
    (tmp_path / "pyodide-lock.json").write_text('{"info": {"python": "3.14.0"}, "packages": {}}')
    ToolWheels(tmp_path, print, [grant])._from_index(package, min(package.files))
    assert acts() == done


def test_the_index_of_the_user_s_settings_is_reached(tmp_path, index, acts, monkeypatch):  # noqa: F811
    (tmp_path / "uv").mkdir()
    url = os.environ["UV_DEFAULT_INDEX"]
    (tmp_path / "uv/uv.toml").write_text(f'[[index]]\nurl = "{url}"\ndefault = true\n')
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    for name in ("UV_DEFAULT_INDEX", "UV_NO_CONFIG", "PIP_INDEX_URL"):
        monkeypatch.delenv(name)
    mobpack.lock(team(tmp_path / "team", CODE, dependencies=["delta"]), run_builds=True)
    assert acts() == {"ran"}


def test_a_build_cannot_leave_a_link_in_place_of_the_packages(tmp_path, index):  # noqa: F811
    (elsewhere := tmp_path / "elsewhere").mkdir()
    script = f"""
for target in pathlib.Path({str(user_folder("cache"))!r}).glob("python/.scratch-*/packages"):
    target.rename(target.with_name("moved"))
    target.symlink_to({str(elsewhere)!r})
"""
    index.files |= source_archive("delta", "3.0", script)
    folder = team(tmp_path / "team", CODE, dependencies=["delta"])
    mobpack.lock(folder, run_builds=True)
    with pytest.raises(mobpack.MobpackError, match="tampered with packages"):
        results(folder, tool_call("f"), allow=["python", f"write:{elsewhere}"])


def test_where_nothing_can_confine_it_a_build_is_refused(tmp_path, acts, monkeypatch):
    monkeypatch.setattr(sandbox, "obstacle", lambda: "no mechanism")
    with pytest.raises(mobpack.RefusedError, match="python:unconfined"):
        mobpack.lock(team(tmp_path / "team", CODE, dependencies=["delta"]), run_builds=True)
    assert acts() == set()
