import io
import json
import shutil
import tarfile
from pathlib import Path

import pytest

import mobpack
from mobpack.confinement import sandbox
from mobpack.tools import McpServers
from mobpack_runtime.providers.scripted import tool_call
from tests.confinement.helpers import failed, web_server
from tests.team.teams import write
from tests.tools.helpers import play, solo
from tests.tools.python.helpers import package_index, wheel

SERVER = """
import json, os, sys, urllib.request
import helper

def answer(method, params):
    if method == "initialize":
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "s", "version": "1"}}
        return {"protocolVersion": params["protocolVersion"], **about}
    if method == "tools/list":
        return {"tools": [{"name": "eval", "inputSchema": {"type": "object"}}]}
    try:
        text, is_error = json.dumps(eval(params["arguments"]["code"])), False
    except Exception as error:
        text, is_error = str(error), True
    return {"content": [{"type": "text", "text": text}], "isError": is_error}

for request in map(json.loads, sys.stdin):
    reply = {"error": {"code": -32601, "message": "no such method"}}
    if request["method"] in ("initialize", "tools/list", "tools/call"):
        reply = {"result": answer(request["method"], request.get("params"))}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
"""
ALONE = SERVER.replace("import helper", "")
FILES = {"server/main.py": SERVER, "server/helper.py": "WHO = 'signed'", "server/spare.py": ""}
NODE_SERVER = """#!/usr/bin/env node
const results = {
  initialize: (p) => ({ ...p, capabilities: { tools: {} }, serverInfo: p.clientInfo }),
  "tools/list": () => ({ tools: [{ name: "eval", inputSchema: { type: "object" } }] }),
  "tools/call": () => ({
    content: [{ type: "text", text: require("fs").readdirSync(process.argv[2]).join() }],
  }),
};
require("readline").createInterface(process.stdin).on("line", (line) => {
  const { id, method, params } = JSON.parse(line), error = { code: -32601, message: "none" };
  const reply = results[method] ? { result: results[method](params) } : { error };
  if (id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", id, ...reply }));
});
"""


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    (folder := tmp_path / "here").mkdir()
    monkeypatch.chdir(folder)
    return folder


def team(folder, files=FILES, pack=None, **server):
    server = {"name": "s", "command": "python", "args": ["server/main.py"]} | server
    definition = {
        "mobpack": {"name": "t", "version": "1", **(pack or {})},
        "profiles": {"w": {"model": "openai/test", "tools": {"mcp_servers": [server]}}},
    }
    return write(folder / "team", {"mobpack.toml": definition, **files})


async def ask(pack, *codes, allow=("mcp:s",), **options):
    calls = [tool_call("mcp__s__eval", code=code) for code in codes]
    return (await play(pack, *calls, allow=allow, **options))[0]


@pytest.mark.parametrize("grant", ["mcp:s", "mcp:s:unconfined"])
async def test_a_server_is_the_packed_one_and_has_the_pack_s_dependencies(
    tmp_path, here, monkeypatch, grant
):
    write(here, FILES | {"server/helper.py": "WHO = 'unsigned'"})
    with package_index(wheel("alpha", "1.0")) as index:
        for name, value in index.env.items():
            monkeypatch.setenv(name, value)
        folder = team(tmp_path, pack={"dependencies": ["alpha"]})
        assert mobpack.validate(folder).diagnostics == []
        pack = mobpack.build(folder, tmp_path / "t.mobpack").path
        shutil.rmtree(folder)
        looking = "[helper.WHO, __import__('alpha').VERSION, sorted(os.listdir('server'))[-2:]]"
        trust = mobpack.trust_policy(policy="permissive")
        with pytest.warns(UserWarning, match="not signed"):
            answers = await ask(pack, looking, allow=[grant, f"read:{here}"], trust=trust)
    assert answers == [["signed", "1.0", ["helper.py", "main.py"]]]


async def test_a_file_that_the_pack_lacks_is_not_taken_from_the_working_directory(tmp_path, here):
    write(here, FILES)
    (problem,) = mobpack.validate(team(tmp_path, files={})).diagnostics
    assert "there is no file 'server/main.py'" in str(problem).replace('"', "'")
    unpacked = solo(mcp_servers=[{"name": "s", "command": "python", "args": ["server/main.py"]}])
    with pytest.raises(mobpack.MobpackError, match="No such file"):
        await ask(unpacked, "1", allow=["mcp:s", f"read:{here}"])


async def test_a_packed_server_is_confined_and_the_operator_s_own_is_not(tmp_path, here):
    (here / "diary").write_text("hush")
    with web_server() as server:
        url = f"http://127.0.0.1:{server.server_port}/"
        acts = f"open('{here}/diary').read()", f"urllib.request.urlopen('{url}').read().decode()"
        unread, unreached = await ask(team(tmp_path), *acts)
        assert unread["message"].endswith(f"--allow read:{here}/diary")
        assert unreached["message"].endswith("--allow net:127.0.0.1")
        assert server.seen == []
        assert await ask(team(tmp_path), *acts, allow=["mcp:s:unconfined"]) == ["hush", "hello"]
        own = McpServers({"name": "s", "command": shutil.which("python3"), "args": ["-c", ALONE]})
        assert await ask(solo(), *acts, allow=[], features=[own]) == ["hush", "hello"]

        declaring = team(tmp_path, network=["127.0.0.1"])
        assert mobpack.inspect(declaring)["powers"] == ["mcp:s", "net:127.0.0.1"]
        unread, reached = await ask(declaring, *acts, allow=["mcp:s", "net:127.0.0.1"])
        assert (failed(unread), reached) == (True, "hello")


async def test_a_server_s_variables_do_not_reach_its_launcher(tmp_path, here):
    """The loader writes this file as it starts any program that has these variables."""
    folder = team(tmp_path, env={"LD_DEBUG": "libs", "LD_DEBUG_OUTPUT": str(here / "trace")})
    assert await ask(folder, "os.environ['LD_DEBUG']") == ["libs"]
    assert list(here.iterdir()) == []
    await ask(folder, "1", allow=["mcp:s:unconfined"])
    assert list(here.iterdir())


async def test_where_nothing_can_confine_it_a_server_needs_another_grant(tmp_path, monkeypatch):
    monkeypatch.setattr(sandbox, "obstacle", lambda: "no mechanism")
    with pytest.raises(mobpack.RefusedError, match="mcp:s:unconfined"):
        await ask(team(tmp_path), "1")
    (problem,) = mobpack.validate(team(tmp_path, name="s:unconfined")).diagnostics
    assert "rename the server" in str(problem)


async def test_an_npx_server_works_with_the_grants_that_the_errors_name(tmp_path, here):
    about = {"name": "lister", "version": "1.0.0", "bin": {"lister": "main.js"}}
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:gz") as files:
        for name, text in {"package.json": json.dumps(about), "main.js": NODE_SERVER}.items():
            entry = tarfile.TarInfo(f"package/{name}")
            entry.size = len(text)
            files.addfile(entry, io.BytesIO(text.encode()))
    (here / "notes.txt").touch()
    with package_index({"lister.tgz": archive.getvalue()}) as registry:
        version = about | {"dist": {"tarball": f"{registry.url}/lister.tgz"}}
        listing = {"name": "lister", "dist-tags": {"latest": "1.0.0"}}
        registry.files["lister"] = json.dumps(listing | {"versions": {"1.0.0": version}}).encode()
        env = {"npm_config_registry": registry.url, "npm_config_audit": "false"}
        folder = team(tmp_path, {}, command="npx", args=["-y", "lister", "."], env=env)

        with pytest.raises(mobpack.RefusedError) as refused:
            await ask(folder, "")
        allow = ["mcp:s", *refused.value.facts["powers"]]
        assert f"read:{Path.cwd()}" in allow
        with pytest.raises(mobpack.MobpackError, match=r"--allow net:127\.0\.0\.1"):
            await ask(folder, "", allow=allow)
        assert registry.requests == []
        assert await ask(folder, "", allow=[*allow, "net:127.0.0.1"]) == ["notes.txt"]
