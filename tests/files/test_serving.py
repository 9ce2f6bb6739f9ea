"""Files through the server: HTTP, JSON-RPC, `--url` and MCP."""

import socket
from base64 import b64decode, b64encode

import pytest

from tests.files.test_commands import stored_contents
from tests.polling import wait_until
from tests.server.support import TOKEN, RpcError, Served, bearer, cli
from tests.server.test_mcp import assistant

PAGE = "<script>alert('é')</script>"


@pytest.fixture
def server(team, model):
    with Served(team, "--drain", "0") as served:
        yield served


def finished(server, doc):
    run_id = server.rpc("run/start", files={"doc": doc})["run_id"]
    assert server.rpc("run/wait", run_id=run_id)["status"] == "completed"
    return run_id


def test_an_upload_runs_and_its_download_is_never_a_page(server, tmp_path):
    upload = server.http.post("/v1/uploads?name=../a.txt", content=iter([PAGE.encode()])).json()
    assert (upload["name"], upload["size"]) == ("a.txt", len(PAGE.encode()))
    run_id = finished(server, {"upload_id": upload["upload_id"]})
    [file] = server.http.get(f"/v1/runs/{run_id}/files").json()["files"]
    got = server.http.get(f"/v1/runs/{run_id}/files/{file['name']}")
    assert got.text == PAGE
    assert got.headers["content-type"] == "application/octet-stream"
    assert got.headers["content-disposition"] == "attachment; filename*=UTF-8''page.html"
    assert got.headers["x-content-type-options"] == "nosniff"
    for name in ("missing", "..%2Fin%2Fa.txt"):
        assert server.http.get(f"/v1/runs/{run_id}/files/{name}").status_code == 404

    cli("files", run_id, "--url", server.url, "-o", tmp_path / "got", env=server.env)
    assert (tmp_path / "got/copy/page.html").read_text() == PAGE


def test_uploads_and_downloads_need_their_scopes(server):
    run_id = server.rpc("run/start", mob="crew", files={"doc": {"name": "a", "text": "x"}})[
        "run_id"
    ]
    server.rpc("run/wait", run_id=run_id)
    statuses = {}
    for scope in ("send_command", "read_history"):
        token = bearer(server.grant(scope, scope))
        statuses[scope] = (
            server.http.post("/v1/uploads?name=a", content=b"x", headers=token).status_code,
            server.http.get(f"/v1/runs/{run_id}/files/copy/page.html", headers=token).status_code,
        )
    assert statuses == {"send_command": (200, 403), "read_history": (403, 200)}
    assert server.http.post("/v1/uploads?name=a", files={"f": b"x"}).status_code == 400


def test_an_upload_that_breaks_off_or_is_never_used_leaves_nothing(team, model):
    with Served(team, "--drain", "0") as server:
        with socket.create_connection(("127.0.0.1", server.port)) as client:
            head = "POST /v1/uploads?name=a HTTP/1.1\r\nHost: localhost\r\n"
            head += f"Authorization: Bearer {TOKEN}"
            client.sendall(f"{head}\r\nContent-Length: 9000000\r\n\r\n".encode() + bytes(3 << 20))
            wait_until(stored_contents)
        wait_until(lambda: not stored_contents())
        server.http.post("/v1/uploads?name=a", content=b"unused")
        assert stored_contents()
    assert stored_contents() == []


def test_json_rpc_carries_a_file_in_pieces(server):
    data = PAGE.encode()
    pieces = [b64encode(piece).decode() for piece in (data[:16], data[16:])]
    ids = [server.rpc("file/upload", name="part", data=piece)["upload_id"] for piece in pieces]
    whole = server.rpc("file/join", name="a.txt", upload_ids=ids)
    reading = {
        "run_id": finished(server, {"upload_id": whole["upload_id"]}),
        "name": "copy/page.html",
    }
    assert b64decode(server.rpc("run/read_file", **reading)["data"]) == data
    first = server.rpc("run/read_file", **reading, limit=16, as_text=True)
    rest = server.rpc("run/read_file", **reading, offset=first["next_offset"], as_text=True)
    assert (first["text"] + rest["text"], rest["next_offset"]) == (PAGE, None)

    given = server.rpc("run/input", run_id=reading["run_id"])
    assert given["params"] == {"doc": "in/a.txt"}
    assert [file["name"] for file in given["files"]] == ["in/a.txt"]
    assert b64decode(server.rpc("run/read_input", **reading | {"name": "in/a.txt"})["data"]) == data
    with pytest.raises(RpcError, match="there is no file"):
        server.rpc("run/read_input", **reading)


@pytest.mark.parametrize("doc", ["{path}", {"path": "{path}"}, {"name": "{path}"}])
def test_no_parameter_names_a_file_of_the_server_s(server, team, doc):
    path = str(team / "mobpack.toml")
    given = path if isinstance(doc, str) else dict.fromkeys(doc, path)
    for field in ("files", "params"):
        with pytest.raises(RpcError) as refusal:
            server.rpc("run/start", **{field: {"doc": given}})
        assert refusal.value.code == "invalid_params"


def test_a_message_brings_files_and_the_mob_keeps_what_is_written(server, model):
    server.spawn("w")
    files = [{"name": "a.txt", "text": "terms"}]
    sent = server.rpc("mob/send", mob_id="crew", identity="w", content="save this", files=files)
    server.rpc("mob/wait_work", mob_id="crew", **sent)
    assert "- in/a.txt (text/plain" in server.http.get("/v1/mobs/crew/files/copy/page.html").text


async def test_an_assistant_gives_a_file_and_reads_one(team, model):
    async with assistant(team) as client:
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        doc = tools["flow_main"].input_schema["properties"]["doc"]
        assert (doc["type"], doc["description"]) == ("object", "The contract.")
        done = await client.call_tool("flow_main", {"doc": {"name": "a.txt", "text": PAGE}})
        report = done.structured_content
        reading = {"run_id": report["run_id"], "name": report["files"][0]["name"], "as_text": True}
        assert (await client.call_tool("run_read_file", reading)).structured_content["text"] == PAGE
