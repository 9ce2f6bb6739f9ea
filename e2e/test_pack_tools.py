"""A pack's Python tools in Chromium."""

import json
import random
import tarfile

import pytest

from e2e.sites import READY, failure_of, load_mob, until, using
from mobpack.web.downloads import PYODIDE, WHEELS
from tests.model_server import Answer, ModelServer
from tests.outside_data import TEST_CACHE
from tests.tools.python.helpers import WASM, offered, package_index, parsed, team, wheel
from tests.tools.python.support_desk import EXAMPLE, TICKET, check_reply, desk_model

DOWNLOADS = TEST_CACHE / "web" / "downloads"  # filled by any site's build
NATIVE = "cp311-cp311-manylinux_2_28_x86_64"
CODE = """
    import asyncio, datetime, os, time
    from pathlib import Path
    import near

    def f(code: str, call_key: str):
        "Evaluate."
        return eval(code)

    async def g(day: datetime.date):
        "Use the dependencies."
        import geo, msgspec, plain
        await asyncio.sleep(0.01)
        packed = msgspec.msgpack.encode(day.year).hex()
        return [plain.VERSION, geo.VERSION, packed, near.WORD, Path("assets/é.txt").read_text()]

    def forever(act):
        while True:
            act()
"""


@pytest.fixture(scope="module")
def site(author, starter_site, bare_template):
    """With a pure wheel, msgspec's binary one, and one from a mirror of Pyodide's distribution."""
    (version,) = [pinned.version for pinned in WHEELS if pinned.name == "msgspec"]
    binary = DOWNLOADS / f"msgspec-{version}-{WASM}.whl"
    theirs = wheel("geo", "2.0", tag=WASM)
    files = {
        binary.name: binary.read_bytes(),
        **wheel("plain", "1.0"),
        **wheel("geo", "2.0", tag=NATIVE),
    }
    files |= {f"pyodide/{name}": data for name, data in theirs.items()}
    with tarfile.open(DOWNLOADS / f"pyodide-{PYODIDE.version}.tgz") as archive:
        archive.extractall(author.folder / "pyodide", filter="data")
    listing = author.folder / "pyodide/package/pyodide-lock.json"
    distribution = json.loads(listing.read_text())
    distribution["packages"] |= offered(theirs)
    listing.write_text(json.dumps(distribution))

    tools = {"f": {"timeout_ms": 1500}, "g": {}}
    beside = {"tools/near.py": "WORD = 'near'", "assets/é.txt": "naïve"}
    folder = team(
        author.folder / "tools", CODE, tools, beside, dependencies=["plain", "msgspec", "geo"]
    )
    with package_index(files) as index:
        author.mobpack("build", folder, "-o", "tools.mobpack", "--sign", "me.key", env=index.env)
        build = ("web", "build", "tools.mobpack", "-o", "tools-site", "--template", bare_template)
        assert "--allow python" in author.mobpack(*build, env=index.env, status=3).stderr
        author.mobpack(*build, "--allow", "python", "--pyodide", listing.parent, env=index.env)
    return author.folder / "tools-site"


@pytest.fixture
def results(author, site, page, enter):
    def results(*turns):
        """What the model gets for its calls. A turn is a list of calls, or code for `f`."""
        calls = [[("f", {"code": turn})] if isinstance(turn, str) else turn for turn in turns]
        server = enter(ModelServer([*(Answer(calls=turn) for turn in calls), "done"]))
        load_mob(page, enter(author.serve(site)), using(server))
        report = page.evaluate("mob.run({ prompt: 'go' })")
        assert report["status"] == "completed", report["error"]
        return [
            parsed(m["content"]) for m in server.requests[-1]["messages"] if m["role"] == "tool"
        ]

    return results


def test_a_tool_runs_with_pure_and_binary_dependencies_and_cannot_reach_the_journal(results):
    reach = "[n for n in 'indexedDB caches Worker fetch'.split() if hasattr(__import__('js'), n)]"
    used, reached, storage, (key, slept), environment = results(
        [("g", {"day": "2030-01-02"}), ("f", {"code": reach})],
        "hasattr(__import__('js').navigator, 'storage')",
        "call_key, asyncio.run(asyncio.sleep(0.01, 1))",
        "print('hello') or dict(os.environ)",
    )
    assert used == ["1.0", "2.0", "cd07ee", "near", "naïve"]
    assert (reached, storage, slept) == (["fetch"], False, 1)
    assert key.endswith(".0")
    assert "sk-typed" not in str(environment)


def test_a_fault_is_a_tool_error_and_the_next_call_works(results):
    raised, flooded, exited, thrown, after = results(
        "1 / 0",
        "forever(lambda: print('x' * 999))",
        "os._exit(3)",
        "__import__('js').reportError('boom'), asyncio.run(asyncio.sleep(1))",
        "2 + 2",
    )
    assert "ZeroDivisionError" in raised["message"]
    errors = [fault["error"] for fault in (flooded, exited, thrown)]
    assert (errors, after) == (["timed_out", "tool_crashed", "tool_crashed"], 4)


def test_a_wheel_that_was_altered_on_the_host_is_not_loaded(site, context, results):
    altered = next(iter(wheel("plain", "1.0", {"plain.py": "VERSION = 'altered'"}).values()))
    context.route("**/plain-1.0-*.whl", lambda route: route.fulfill(body=altered))
    (result,) = results("__import__('plain').VERSION")
    assert result["error"] == "tool_crashed"
    assert "plain" in result["message"]


def test_a_wheel_that_a_static_host_would_refuse_comes_in_parts(author, bare_template, page, enter):
    content = {"heavy.py": "VERSION = 'whole'", "heavy.bin": random.Random(1).randbytes(21 << 20)}
    code = 'def f():\n    "Do."\n    return __import__("heavy").VERSION'
    folder = team(author.folder / "large", code, dependencies=["heavy"])
    with package_index(wheel("heavy", "1.0", content)) as index:
        author.mobpack("build", folder, "-o", "large.mobpack", "--sign", "me.key", env=index.env)
        build = ("web", "build", "large.mobpack", "-o", "large-site", "--template", bare_template)
        author.mobpack(*build, "--allow", "python", env=index.env)
    site = author.folder / "large-site"
    assert max(file.stat().st_size for file in site.rglob("*")) <= 20 << 20
    server = enter(ModelServer([Answer(calls=[("f", {})]), "done"]))
    load_mob(page, enter(author.serve(site)), using(server))
    page.evaluate("mob.run({ prompt: 'go' })")
    assert server.requests[-1]["messages"][-1]["content"] == "whole"


def test_a_site_without_tools_holds_nothing_for_them(
    author, starter_pack, site, bare_template, page, enter
):
    plain = author.site(starter_pack, "--template", bare_template, "--allow", "python")
    assert not [path for path in plain.rglob("*") if "tools" in path.name or "wheel" in path.name]
    load_mob(page, enter(author.serve(plain)))
    pack = list((author.folder / "tools.mobpack").read_bytes())
    page.evaluate("(pack) => mob.loadPack(new Uint8Array(pack))", pack)
    refusal = failure_of(page, "mob.run({ model: 'rehearsal', prompt: 'go' })")
    assert "built for a pack without any" in refusal["message"]


def test_a_package_with_no_pyodide_wheel_fails_the_build_by_name(author, starter_site):
    files = wheel("heavy", "1.0", tag=NATIVE) | wheel("pandas", "1.0", tag=NATIVE)
    folder = team(author.folder / "heavy", 'def f():\n    "Do."', dependencies=["heavy", "pandas"])
    with package_index(files) as index:
        build = ("web", "build", folder, "-o", "heavy-site", "--allow", "python")
        said = author.mobpack(*build, env=index.env, status=2).stderr
    assert "heavy 1.0 has no wheel for Pyodide" in said
    assert 'add "pandas==' in said
    assert not (author.folder / "heavy-site").exists()


def test_the_support_desk_searches_calls_a_tool_and_waits_for_an_approval(author, page, enter):
    server = enter(ModelServer(desk_model))
    page.goto(enter(author.serve(author.site(author.pack(EXAMPLE), "--allow", "python"))))
    page.evaluate(READY)
    page.evaluate(f"mob.configure({using(server)})")
    request = {"prompt": TICKET, "params": {"plan": "team"}}
    page.evaluate("async (request) => void (window.run = await mob.start(request))", request)
    listing = "mob.rpc('approval/list', { mob_id: run.mobId })"
    until(page, lambda: page.evaluate(listing)["approvals"])
    (asked,) = page.evaluate(listing)["approvals"]
    assert asked["tool"] == "refund"
    assert "RF-" not in str(server.requests)
    decide = (
        "(call_id) => mob.rpc('approval/decide', { mob_id: run.mobId, call_id, approve: true })"
    )
    page.evaluate(decide, asked["call_id"])
    check_reply(page.evaluate("run.wait()")["result"], asked["call_id"])


def test_a_tool_has_time_zones_and_a_failed_call_leaves_no_file(results):
    zone = "__import__('zoneinfo').ZoneInfo('Europe/Berlin')"
    offset, _, _, failed, seen = results(
        f"datetime.datetime(2030, 7, 1, tzinfo={zone}).utcoffset()",
        "Path('out/a').write_text('1'), Path('out/é').write_text('2')",
        "Path('out/a').write_text('3')",
        "Path('out/a').write_text('spoilt'), os.symlink('/pack/tools/kit.py', 'out/link')",
        "{path.name: path.read_text() for path in Path('out').iterdir()}",
    )
    assert (offset, seen) == ("PT2H", {"a": "3", "é": "2"})
    assert "out/link is a link" in failed["message"]


def test_a_tool_reads_an_input_and_the_page_gets_its_output(author, site, page, enter):
    codes = [
        "Path('in/é.txt').write_text('spoilt')",
        "Path('out/end.txt').write_bytes(Path('in/é.txt').read_bytes()[-3:]), b'bytes'",
    ]
    first = [Answer(calls=[("f", {"code": code})]) for code in codes]
    second = Answer(calls=[("f", {"code": "os.listdir('in') + os.listdir('out')"})])
    server = enter(ModelServer([*first, "done", second, "done"]))
    load_mob(page, enter(author.serve(site)), using(server))
    end, count = page.evaluate("""async () => {
      const doc = new File([new Uint8Array(3_000_000), "end"], "é.txt");
      const report = await mob.run({ prompt: "go", files: { doc } });
      await mob.run({ prompt: "again" });
      return [await (await mob.file(report.run_id, "end.txt")).text(), report.files.length];
    }""")
    assert (end, count) == ("end", 2)
    assert "PermissionError" in server.requests[1]["messages"][-1]["content"]
    assert server.requests[-1]["messages"][-1]["content"] == "[]"
