"""What `web build` writes, and how it fails."""

import gzip
import json
import shutil
import subprocess

import brotli
import pytest

from e2e.sites import failure_of, load_mob, plain_host, using
from mobpack.web import node
from mobpack.web.cache import read_folder, write_folder
from mobpack.web.downloads import Downloads, Package, unzip
from tests.model_server import Answer, ModelServer, Verbatim, last_text
from tests.outside_data import ROOT
from tests.programs import give_deno

TYPESCRIPT = Package(
    "typescript",
    "5.9.3",
    "sha512-jl1vZzPDinLr9eUt3J/t7V6FgNEw9QjvBPdysz9KfQDD41fQrC2Y4vKQdiaUpFT4bXlb1RHhLpp8wtm6M5TgSw==",
)

TEAM = """
[mobpack]
name = "powerful"
version = "1.0.0"
[profiles.lead]
model = "openai/test"
instructions = "Help."
"""

IMPORT_ALL = """
import importlib, json
def attempt(name):
    try:
        hasattr(importlib.import_module(name), "anything")  # which runs one that was put off
    except Exception:
        return name
failed = json.dumps([name for name in NAMES if attempt(name)])
"""
KEEP_PYODIDE = b"globalThis.pyodide = pyodide; pyodide._api.on_fatal"


@pytest.fixture
def downloads(author, monkeypatch):
    monkeypatch.setenv("MOBPACK_HOME", str(author.home))
    return Downloads(None, print)


@pytest.mark.parametrize(
    "project", ["e2e/js", "e2e/js/service-worker.json", "templates/console_types"]
)
def test_the_scripts_pass_the_type_checker(project, downloads, tmp_path):
    write_folder(tmp_path, downloads.npm(TYPESCRIPT))
    command = ["node", tmp_path / "lib" / "tsc.js", "--project", ROOT / project]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_a_build_repeats_byte_for_byte_and_lists_all_that_it_makes_public(
    author, starter_pack, starter_site, tmp_path
):
    printed = author.mobpack("web", "build", starter_pack, "-o", tmp_path).stdout
    report = json.loads(
        author.mobpack("web", "build", starter_pack, "-o", tmp_path, "--json").stdout
    )
    files = read_folder(tmp_path)

    assert files == read_folder(starter_site)
    originals = {path for path in files if not path.endswith((".gz", ".br"))}
    assert originals == {file["path"] for file in report["files"]}
    assert "skills/lead.md" in printed
    assert "first visit" in printed
    assert report["first_visit"]["gzip"] <= 5_800_000
    assert report["first_visit"]["brotli"] <= 5_000_000
    for path in files.keys() - originals:
        expand = gzip.decompress if path.endswith(".gz") else brotli.decompress
        assert expand(files[path]) == files[path[:-3]]
    notices = files["licenses.txt"].decode()
    for name in "Mozilla Public License", "Python Software Foundation", "msgspec", "dompurify":
        assert name in notices
    assert "=\n\n\n" not in notices  # no package is without its text


def test_trimming_breaks_no_import(downloads, starter_site, tmp_path, page, enter):
    stock = downloads.pyodide()
    paths = [path for path in unzip(stock["python_stdlib.zip"]) if path.endswith(".py")]
    names = [path[:-3].removesuffix("/__init__").replace("/", ".") for path in paths]
    acts = {"antigravity", "this", "__main__", "__hello__", "__phello__"}
    script = IMPORT_ALL.replace("NAMES", repr([n for n in names if not acts & {*n.split(".")}]))
    in_stock = node.run_script(stock, f"{script}with open('output', 'w') as f: f.write(failed)")

    # A site runs no Python but ours, so this copy is given a way in.
    files = read_folder(starter_site)
    (boot,) = (path for path in files if path.endswith("/python.js"))
    files[boot] = files[boot].replace(b"pyodide._api.on_fatal", KEEP_PYODIDE)
    write_folder(tmp_path, files)
    load_mob(page, enter(plain_host(tmp_path)) + "licenses.txt")
    in_site = page.workers[0].evaluate("(code) => pyodide.runPython(code)", f"{script}failed")

    assert len(names) > 500
    assert json.loads(in_site) == json.loads(in_stock)


def test_python_alone_builds_the_same_site(author, starter_pack, starter_site, tmp_path):
    give_deno(home := tmp_path / "home")
    downloads = home / "cache" / "web" / "downloads"
    no_tarballs = shutil.ignore_patterns("*.tgz")
    shutil.copytree(author.home / "cache" / "web" / "downloads", downloads, ignore=no_tarballs)
    env = {"PATH": str(tmp_path), "MOBPACK_HOME": str(home)}

    author.mobpack(
        "web", "build", starter_pack, "--key", "me.key.pub", "-o", tmp_path / "site", env=env
    )

    assert read_folder(tmp_path / "site") == read_folder(starter_site)


def test_a_machine_without_npm_builds_from_a_folder_and_checks_what_is_in_it(
    author, starter_pack, starter_site, tmp_path
):
    cache, offline = author.home / "cache" / "web", tmp_path / "home" / "cache" / "web"
    offline.mkdir(parents=True)
    for kind in "python", "compressed":  # only to save time: neither holds a download
        (offline / kind).symlink_to(cache / kind)
    (tmp_path / "node").symlink_to(shutil.which("node"))
    shutil.copytree(cache / "downloads", folder := tmp_path / "carried")
    env = {"PATH": str(tmp_path), "MOBPACK_HOME": str(tmp_path / "home"), "PIP_NO_INDEX": "1"}
    arguments = ("web", "build", starter_pack, "--key", "me.key.pub", "-o", tmp_path / "site")

    (tarball,) = folder.glob("pyodide-*.tgz")
    tarball.write_bytes((whole := tarball.read_bytes())[:-1])
    refusal = author.mobpack(*arguments, "--pyodide", folder, env=env, status=1).stderr
    assert "cannot download deno" in refusal and "--pyodide" in refusal
    assert not (tmp_path / "site").exists()
    tarball.write_bytes(whole)
    author.mobpack(*arguments, "--pyodide", folder, env=env)
    assert read_folder(tmp_path / "site") == read_folder(starter_site)


def test_a_team_that_needs_a_shell_is_refused_even_with_the_grant(author, tmp_path):
    pack = author.pack(f"{TEAM}tools.shell = true")
    done = author.mobpack("web", "build", pack, "-o", tmp_path, "--allow", "shell", status=2)
    assert "shell, which a page cannot have" in done.stderr


def mcp_or_model(body):
    if "messages" in body:
        asks = body["messages"][-1]["role"] != "tool"
        tool = next(t["function"]["name"] for t in body["tools"] if "forecast" in str(t))
        return Answer(calls=[(tool, {})]) if asks else last_text(body)
    result = {
        "initialize": {"protocolVersion": "2025-06-18"},
        "tools/list": {"tools": [{"name": "forecast", "inputSchema": {"type": "object"}}]},
        "tools/call": {"content": [{"type": "text", "text": "Rain."}]},
    }.get(body["method"], {})
    reply = json.dumps({"jsonrpc": "2.0", "id": body.get("id"), "result": result}).encode()
    return Verbatim([reply], headers={"content-type": "application/json"})


def test_a_power_needs_its_grant_at_build_time_and_then_works_in_the_page(
    author, bare_template, bare_url, tmp_path, page, enter
):
    server = enter(ModelServer(mcp_or_model, cors="authorization, *"))
    pack = author.pack(
        f'{TEAM}tools.mcp_servers = [{{ name = "sky", url = "{server.origin}/mcp" }}]'
    )
    assert (
        "--allow mcp:sky" in author.mobpack("web", "build", pack, "-o", tmp_path, status=3).stderr
    )
    load_mob(page, bare_url)
    dropped = f"mob.loadPack(new Uint8Array({list(pack.read_bytes())}))"
    assert failure_of(page, dropped)["code"] == "not_granted"

    grants = ("--allow", "mcp:sky", "--allow", "net:127.0.0.1")
    site = author.site(pack, "--template", bare_template, *grants)
    load_mob(page, enter(author.serve(site)), using(server))
    assert page.evaluate("mob.run({ prompt: 'Weather?' })")["result"] == "Rain."
