"""Python tools on a system without a mechanism of its own. The controls run unconfined."""

import fcntl
import os
import threading
from types import SimpleNamespace

import pytest

import mobpack
from mobpack.confinement import sandbox
from mobpack.tools.python.under_deno import installing
from mobpack_runtime.providers.scripted import tool_call
from mobpack_runtime.team.definition.extension import Extension
from tests.confinement.helpers import act, confined, failed, kit, unconfined, web_server
from tests.confinement.test_starters import review_a_document
from tests.outside_data import TEST_CACHE
from tests.programs import give_deno
from tests.tools.python.conftest import index  # noqa: F401
from tests.tools.python.helpers import results, team, wheel

KIT = '''
    import os, sys
    from pathlib import Path

    def f(code: str):
        """Run statements, and give the value of the last line."""
        *statements, last = code.strip().splitlines()
        names = dict(globals())
        exec("\\n".join(statements), names)
        return eval(last, names)

    async def js(code: str):
        """Go round Python."""
        from pyodide.code import run_js
        return await run_js(f"(async () => String(await ({code})))()")

    async def fetch(url: str):
        """Fetch."""
        from pyodide.http import pyfetch
        return await (await pyfetch(url)).text()
'''


@pytest.fixture(autouse=True)
def no_mechanism(monkeypatch):
    monkeypatch.setattr(sandbox, "obstacle", lambda: "no mechanism")


@pytest.fixture(scope="session")
def fetched():
    TEST_CACHE.mkdir(exist_ok=True)
    with pytest.MonkeyPatch.context() as patch, (TEST_CACHE / "deno.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        patch.setenv("MOBPACK_HOME", str(TEST_CACHE / "deno"))
        plain = SimpleNamespace(extension=Extension(1))
        installing.install(plain, threading.Event()).use.close()
        return installing.engine_folder()


@pytest.fixture
def engine(fetched, home):
    """In this test's own cache, without another download."""
    give_deno(home)
    installing.engine_folder().mkdir(parents=True)
    (installing.engine_folder() / "pyodide").symlink_to(fetched / "pyodide")


def test_files_programs_and_variables_are_out_of_reach(tmp_path, engine):
    (tmp_path / "diary").write_text("hush")
    (tmp_path / "tool").write_text("#!/bin/sh\necho hush")
    (tmp_path / "tool").chmod(0o700)
    pack = team(tmp_path / "team", KIT, ["f", "js"], {"assets/a": "a"})
    in_python = [f"Path('{tmp_path}/diary').read_text()", "Path('assets/a').write_text('b')"]
    in_javascript = [
        f"Deno.readTextFileSync('{tmp_path}/diary')",
        f"Deno.writeTextFileSync('{tmp_path}/made', '')",
        f"Deno.readTextFileSync('/proc/{os.getpid()}/environ')",
        f"new Deno.Command('{tmp_path}/tool').outputSync()",
        f"Deno.kill({os.getpid()}, 'SIGCONT')",
        "Deno.env.get('HOME')",
    ]
    working = "Path('out/b').write_text('b')\n[sys.platform, Path('assets/a').read_text()]"
    calls = [*map(act, in_python), *(act(code, "js") for code in in_javascript), act(working)]
    unread, unwritten, *denied, worked = results(pack, *calls)
    assert unread["message"].endswith(f"--allow read:{tmp_path}/diary")
    assert "Read-only file system" in unwritten["message"]
    assert ["NotCapable" in each["message"] for each in denied] == [True] * 6
    assert worked == ["emscripten", "a"]
    assert not (tmp_path / "made").exists()
    assert unconfined(pack, *in_python) == ["hush", 1]


def test_a_granted_folder_is_without_mobpack_s_own(tmp_path, home, engine):
    (home / "config").mkdir(exist_ok=True)
    (home / "config" / "me.key").write_text("hush")
    (home / "notes").write_text("notes")
    acts = f"Path('{home}/notes').read_text()", f"Path('{home}/new').write_text('x')"
    secret = f"Path('{home}/config/me.key').read_text()"
    pack = team(tmp_path / "team", KIT)
    *granted, refused = confined(pack, *acts, secret, allow=[f"write:{home}"])
    assert (granted, failed(refused)) == (["notes", 1], True)
    assert (home / "new").read_text() == "x"


def test_it_gets_its_hosts_secrets_and_dependencies(tmp_path, engine, index, monkeypatch):  # noqa: F811
    monkeypatch.setenv("TOKEN", "hunter2")
    index.files |= wheel("alpha", "1.0")
    reach = {"network": ["localhost"], "secrets": ["TOKEN"]}
    pack = team(tmp_path / "team", KIT, {"f": reach, "fetch": reach}, dependencies=["alpha"])
    allow = ["python", "net:localhost", "secret:TOKEN"]
    with web_server() as server:
        named, other = (
            tool_call("fetch", url=f"http://{host}:{server.server_port}/")
            for host in ("localhost", "127.0.0.1")
        )
        looking = act("[__import__('alpha').VERSION, os.environ['TOKEN']]")
        private, undeclared, given = results(pack, named, other, looking, allow=allow)
        assert server.seen == []
        assert "To permit that, add: --allow" in private["message"]
        assert undeclared["message"].endswith("--allow net:127.0.0.1")
        assert given == ["1.0", "[secret:TOKEN]"]
        reached, refused = results(pack, named, other, allow=[*allow, "net:127.0.0.1"])
        assert reached == "hello"
        assert refused["message"].endswith("only the hosts in its `network`")


def test_document_review_reads_and_writes_a_run_s_files(tmp_path, engine):
    review_a_document(tmp_path)


def test_without_deno_a_run_is_refused(tmp_path, index):  # noqa: F811
    with pytest.raises(mobpack.RefusedError, match="cannot download deno") as refused:
        confined(kit(tmp_path), "1")
    assert refused.value.facts["powers"] == ["python:unconfined"]
    assert unconfined(kit(tmp_path), "1") == [1]
