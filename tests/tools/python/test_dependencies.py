"""Locking and installing, with uv and an index on loopback."""

import socket
import subprocess
import sys

import psutil
import pytest
from click.testing import CliRunner

import mobpack
from mobpack.cli import main
from mobpack.packs.building import pack_for_now
from mobpack.packs.pinning import lock
from mobpack.packs.source import read_source
from mobpack.packs.trust import trust_policy
from mobpack_runtime.errors import MobpackError
from mobpack_runtime.providers.scripted import tool_call
from tests.team.teams import write
from tests.tools.python.helpers import results, source_archive, team, wheel

CODE = 'import alpha, beta\ndef f():\n    "Versions."\n    return [alpha.VERSION, beta.VERSION]'


@pytest.fixture
def folder(tmp_path, index):
    needs = ["beta", "gamma; sys_platform == 'nowhere'"]
    index.files |= (
        wheel("alpha", "1.0", requires=needs) | wheel("beta", "1.0") | wheel("gamma", "1")
    )
    return team(tmp_path / "team", CODE, dependencies=["alpha>=1"])


def versions(pack):
    return results(pack, tool_call("f"), trust=trust_policy(policy="permissive"))[0]


def failure(pack):
    with pytest.raises(MobpackError) as raised:
        versions(pack)
    return str(raised.value)


def test_a_build_locks_once_and_then_repeats_offline(folder, index, tmp_path):
    mobpack.build(folder, first := tmp_path / "a.mobpack")
    index.files |= wheel("beta", "2.0")
    index.requests.clear()
    mobpack.build(folder, second := tmp_path / "b.mobpack")
    assert not index.requests
    assert first.read_bytes() == second.read_bytes()
    assert "127.0.0.1" not in (folder / "mobpack.lock").read_text()
    assert versions(first) == ["1.0", "1.0"]
    assert not [path for path in index.requests if "gamma" in path]


def test_an_environment_is_installed_once(folder, index):
    lock(folder)
    assert versions(folder) == ["1.0", "1.0"]
    index.files.clear()
    assert versions(folder) == ["1.0", "1.0"]


def test_versions_stay_until_an_upgrade_which_diff_shows(folder, index, tmp_path):
    mobpack.build(folder, old := tmp_path / "a.mobpack")
    index.files |= wheel("beta", "2.0") | wheel("delta", "3.0")
    team(folder, CODE, dependencies=["alpha>=1", "delta"])
    mobpack.build(folder, tmp_path / "b.mobpack")
    assert mobpack.diff(old, folder).packages.added == ["delta 3.0"]
    assert "beta     2.0" in CliRunner().invoke(main, ["lock", str(folder), "--upgrade"]).output
    changes = CliRunner().invoke(main, ["diff", str(old), str(folder)]).output
    assert "Dependencies\n  + beta 2.0\n  + delta 3.0\n  - beta 1.0" in changes
    shown = CliRunner().invoke(main, ["inspect", str(old)]).output
    assert "gamma 1, where sys_platform == 'nowhere'" in shown


def test_looking_at_a_folder_resolves_nothing_and_a_granted_run_needs_no_lock(folder, index):
    assert mobpack.validate(folder).valid
    assert mobpack.inspect(folder)["locked"] is None
    with pytest.raises(MobpackError, match="not granted: python"):
        mobpack.run(folder, "go", model="rehearsal")
    assert not index.requests
    assert versions(folder) == ["1.0", "1.0"]
    assert not (folder / "mobpack.lock").exists()


def test_a_wheel_that_changed_since_the_lock_is_not_installed(folder, index):
    lock(folder)
    genuine = dict(index.files)
    index.files |= wheel("beta", "1.0", {"beta.py": "VERSION = 'altered'"})
    assert "hash mismatch" in failure(folder).lower()
    index.files = genuine
    assert versions(folder) == ["1.0", "1.0"]


def test_a_package_that_does_not_exist_is_named_and_nothing_is_written(folder, tmp_path):
    team(folder, CODE, dependencies=["absent"])
    with pytest.raises(MobpackError, match=r"(?s)cannot lock.*absent"):
        mobpack.build(folder, tmp_path / "a.mobpack")
    assert not (folder / "mobpack.lock").exists()
    assert not (tmp_path / "a.mobpack").exists()


def test_a_build_script_runs_only_when_allowed(folder, index, tmp_path):
    index.files |= source_archive("delta", "3.0")
    team(folder, CODE.replace("beta", "delta"), dependencies=["alpha", "delta"])
    with pytest.raises(MobpackError, match="run_builds=True"):
        mobpack.build(folder, tmp_path / "a.mobpack")
    assert not [path for path in index.requests if path.endswith(".tar.gz")]
    assert CliRunner().invoke(main, ["lock", str(folder), "--allow", "python"]).exit_code == 0
    assert versions(folder) == ["1.0", "3.0"]


@pytest.mark.parametrize(
    ("old", "new", "code"),
    [
        ("format_version = 1", "format_version = 2", "newer_format"),
        ('name = "beta"', 'name = "--index-url=x"', "invalid_lock"),
        ("'nowhere'", "'a'\\n-e .", "invalid_lock"),
        ('.whl" = "', '.whl" = "0', "invalid_lock"),
        ("[[packages]]", "<<<<<<< HEAD", "invalid_syntax"),
    ],
)
def test_a_bad_lock_is_refused_untouched(folder, tmp_path, old, new, code):
    lock(folder)
    file = folder / "mobpack.lock"
    file.write_text(edited := file.read_text().replace(old, new))
    with pytest.raises(MobpackError, match=rf"mobpack\.lock.*\[{code}\]"):
        mobpack.build(folder, tmp_path / "a.mobpack")
    assert file.read_text() == edited


def test_a_lock_checked_out_on_windows_gives_the_same_pack(folder, tmp_path):
    digest = mobpack.build(folder, tmp_path / "a.mobpack").digest
    file = folder / "mobpack.lock"
    file.write_bytes(file.read_text().replace("\n", "\r\n").encode("utf-8-sig"))
    assert mobpack.build(folder, tmp_path / "a.mobpack").digest == digest


def test_a_pack_without_a_lock_installs_nothing(folder, index, tmp_path):
    source = read_source(folder)
    raw = write(tmp_path / "raw", source.generated | {"tools/kit.py": CODE})
    with pytest.raises(MobpackError, match=r"only a mobpack\.toml"):
        mobpack.build(raw, tmp_path / "a.mobpack")
    (pack := tmp_path / "a.mobpack").write_bytes(pack_for_now(raw)[0].getvalue())
    assert "not locked" in failure(pack)
    assert not index.requests


@pytest.mark.parametrize("step", ["lock", "resolve", "install"])
def test_sigterm_ends_an_installer_that_waits_for_its_index(folder, monkeypatch, step):
    if step == "install":
        lock(folder)
    running = ["run", folder, "-p", "go", "-m", "rehearsal", "--allow", "python"]
    command = [sys.executable, "-m", "mobpack", *(["lock", folder] if step == "lock" else running)]
    with socket.create_server(("127.0.0.1", 0)) as mute:
        mute.settimeout(60)
        monkeypatch.setenv("UV_DEFAULT_INDEX", f"http://127.0.0.1:{mute.getsockname()[1]}/simple/")
        monkeypatch.setenv("UV_HTTP_TIMEOUT", "600")
        with subprocess.Popen(command) as process:
            try:
                with mute.accept()[0]:
                    (installer,) = (parent := psutil.Process(process.pid)).children()
                    while parent.status() != psutil.STATUS_SLEEPING:  # it is not yet waiting
                        assert process.poll() is None
                    process.terminate()
                    assert process.wait(30) == 130
            finally:
                process.kill()
    assert not installer.is_running()
