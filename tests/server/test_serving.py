"""`mobpack serve` as its users meet it."""

import json
import re
import signal
import subprocess
import sys
from contextlib import closing
from http.client import HTTPConnection
from itertools import islice, takewhile

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from tests.programs import give_deno
from tests.server.support import (
    MOBPACK,
    PACK,
    TOKEN,
    RpcError,
    Served,
    bearer,
    cli,
    eventually,
    run_statuses,
    sse_events,
    write_pack,
)
from tests.tools.python.helpers import package_index

MEMBERS = "/v1/mobs/crew/members"


def status_of(server, run_id):
    return server.rpc("run/get", run_id=run_id)["status"]


def test_rest_runs_a_flow_and_manages_members(server):
    http = server.http
    run_id = http.post("/v1/runs", json={"prompt": "Why?"}).json()["run_id"]
    assert http.post(f"/v1/runs/{run_id}/wait").json()["result"] == "Re: Write up: Re: Why?"
    for name in "aé":
        spec = {"identity": name, "profile": "worker", "labels": {"name": name}}
        assert http.post(MEMBERS, json={"spec": spec}).status_code == 200
    assert http.post(MEMBERS, json={"spec": spec}).status_code == 409
    http.post("/v1/mobs/crew/wire", json={"a": "a", "b": "é"})
    (found,) = http.get(MEMBERS, params={"label": "name=é"}).json()["members"]
    assert found["wired_to"] == ["a"]
    work_ref = http.post(f"{MEMBERS}/é/send", json={"content": "Hello"}).json()["work_ref"]
    assert http.get(f"/v1/mobs/crew/work/{work_ref}?timeout=30").json()["output"] == "Re: Hello"
    assert len(http.get(f"{MEMBERS}/é/history?limit=1").json()["messages"]) == 1
    http.delete(f"{MEMBERS}/é")
    assert http.get(f"{MEMBERS}/é").status_code == 404


def test_a_body_from_a_file_saved_on_windows_is_read(server):
    def post(path, document):
        text = json.dumps(document, indent=1).replace("\n", "\r\n")
        return server.http.post(path, content=text.encode("utf-8-sig")).json()

    assert "run_id" in post("/v1/runs", {"prompt": "Why?"})
    assert "result" in post("/rpc", {"jsonrpc": "2.0", "id": 1, "method": "pack/info"})


def test_events_resume_from_a_cursor_without_gap_or_repeat(server):
    server.spawn("w")
    path = "/v1/mobs/crew/stream"
    with (
        server.http.stream("GET", path) as live,
        server.http.stream("GET", path + "?after=0") as old,
    ):
        server.ask("w", "Hello")
        turn = list(takewhile(lambda e: e["kind"]["type"] != "work_finished", sse_events(live)))
        assert "".join(event["kind"].get("delta", "") for event in turn) == "Re: Hello"
        assert [event["cursor"] for event in islice(sse_events(old), 3)] == [1, 2, 3]
    with server.http.stream("GET", path + "?after=0", headers={"Last-Event-ID": "3"}) as resumed:
        server.ask("w", "Again")
        stored = server.rpc("mob/events", mob_id="crew", after=3)["events"]
        with_cursor = (event for event in sse_events(resumed) if event["cursor"])
        assert list(islice(with_cursor, len(stored))) == stored
    assert server.http.get(path + "?after=999").json()["error"]["code"] == "stale_cursor"


def test_an_operator_watches_steers_and_interrupts_a_member(server, cues):
    def attach(token):
        url = f"ws://127.0.0.1:{server.port}{MEMBERS}/c/live"
        return connect(url, additional_headers=bearer(token), proxy=None)

    def tell(method, **params):
        socket.send(json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}))

    def read_until(wanted):
        return next(frame for frame in iter(lambda: socket.recv(30), None) if wanted in frame)

    server.spawn("c", profile="clerk")
    for token, status in ("wrong", 401), (server.grant("ci", "send_command"), 403):
        with pytest.raises(InvalidStatus, match=str(status)):
            attach(token)
    with attach(server.grant("ops", "live")) as socket:
        tell("live/steer", text="hold")
        assert cues.held.wait(30)
        tell("live/steer", text="Change course")
        read_until("Change course")
        cues.release.set()
        read_until('"Re: Change course"')
        tell("live/steer", text="hang")
        read_until("Thinking")
        tell("live/interrupt")
        read_until("work_canceling")
        tell("mob/hard_cancel")
        assert "scope_denied" in read_until('"error":{')
        tell("mob/retire")
        assert "method_not_found" in read_until('"error":{')
        server.rpc("grant/revoke", mob_id="crew", principal="ops")
        server.spawn("other")
        with pytest.raises(ConnectionClosed, match="grant has ended"):
            read_until("never")
    with attach(TOKEN) as socket:
        tell("mob/hard_cancel")
        assert "work_finished" in read_until('"status":"canceled"')
        socket.send(b"\0")
        with pytest.raises(ConnectionClosed, match="text only"):
            read_until("never")


def test_sigterm_lets_a_run_end_and_takes_no_new_one(pack, model, cues):
    with (
        Served(pack) as server,
        closing(HTTPConnection("127.0.0.1", server.port, timeout=30)) as waiting,
    ):
        run_id = server.rpc("run/start", prompt="hold")["run_id"]
        waiting.request("POST", f"/v1/runs/{run_id}/wait", headers=bearer(TOKEN))
        assert cues.held.wait(30) and server.http.get("/health").status_code == 200
        server.process.terminate()
        eventually(lambda: server.http.get("/health").status_code == 503)
        assert server.http.post("/v1/runs", json={"prompt": "More"}).status_code == 503
        cues.release.set()
        assert json.load(waiting.getresponse())["status"] == "completed"
        assert server.process.wait(30) == 0


def test_a_server_whose_log_has_no_reader_goes_on_and_stops_cleanly(pack, model):
    command = [*MOBPACK, "serve", pack, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            assert next(line for line in server.stderr if line.startswith("Token:"))
            server.stderr.close()  # as `| head` does
            for _ in range(2):
                cli("run", pack, "--prompt", "Why?", "--detach")
                eventually(lambda: {*run_statuses()} == {"completed"})
            server.terminate()
            assert server.wait(30) == 0
        finally:
            server.kill()


def test_a_killed_server_resumes_its_run_even_after_a_redeploy(pack, model, cues):
    with Served(pack) as server:
        run_id = server.rpc("run/start", prompt="hold", mob="crew")["run_id"]
        assert cues.held.wait(30)
        server.process.kill()
        server.process.wait()
    cues.release.set()
    write_pack(pack, PACK.replace("1.0.0", "2.0.0").replace("Write up", "Sum up"))
    with Served(pack) as server:
        eventually(lambda: status_of(server, run_id) == "completed")
        assert server.rpc("run/get", run_id=run_id)["result"] == "Re: Write up: Re: hold"
        eventually(lambda: server.rpc("mob/info", mob_id="crew")["version"] == "2.0.0")


def test_it_takes_up_detached_runs_of_its_pack_and_leaves_the_rest(server, pack, tmp_path, cues):
    def detach(folder, *options):
        done = cli("run", folder, "--prompt", "Why?", "--detach", "--json", *options)
        return json.loads(done.stdout)

    other = detach(write_pack(tmp_path / "other", PACK.replace('"crew"', '"other"')))
    driven = [*MOBPACK, "run", pack, "--prompt", "hold", "--quiet"]
    with subprocess.Popen(driven, stdout=subprocess.PIPE, text=True) as terminal:
        assert cues.held.wait(30)
        ours = detach(pack, "--mob", "nightly")
        eventually(lambda: status_of(server, ours["run_id"]) == "completed")
        cues.release.set()
        assert terminal.stdout.read() == "Re: Write up: Re: hold\n"
    assert eventually(lambda: server.log.count("Carrying on")) == 1
    eventually(lambda: len(server.rpc("mob/list")["mobs"]) == 1)  # a terminal may have it back
    assert {run["name"] for run in server.rpc("run/list")["runs"]} == {"crew"}
    for method, key in ("run/wait", "run_id"), ("mob/members", "mob_id"):
        with pytest.raises(RpcError, match="there is no"):
            server.rpc(method, **{key: other[key]})
    assert json.loads(cli("runs", "--json").stdout)[-1]["status"] == "interrupted"


def test_schedules_of_any_of_its_mobs_fire_after_a_restart(pack, model):
    trigger = {"type": "interval", "every_seconds": 60, "start_at_utc": "2099-01-01T00:00:00Z"}
    target = {"type": "flow", "flow_id": "main", "params": {"prompt": "Tick"}}
    with Served(pack) as server:
        server.rpc("mob/create", name="nightly")
        server.rpc("schedule/create", mob_id="nightly", trigger=trigger, target=target)
    with Served(pack) as server:
        eventually(
            lambda: {"mob_id": "nightly", "status": "Running"} in server.rpc("mob/list")["mobs"]
        )


def test_without_a_registry_or_a_token_it_serves_the_api_and_says_so(pack, tmp_path, home):
    give_deno(home)
    env = {"PATH": str(tmp_path), "HOME": str(tmp_path), "MOBPACK_TOKEN": ""}
    with package_index() as registry, Served(pack, env=env) as server:
        (tmp_path / ".npmrc").write_text(f"registry={registry.url}/")
        token = eventually(lambda: re.search(r"Token: (\S+)", server.log))[1]
        assert server.rpc("pack/info", token)["name"] == "crew"
        for _ in range(2):  # each visit tries again
            registry.requests.clear()
            assert "could not be downloaded" in server.http.get("/").text
            assert registry.requests[0].startswith("/npm")
        assert "OPENAI_API_KEY" in server.log
        assert "--port" in cli("serve", pack, "--port", server.port, status=2).stderr
        assert "another process" in cli("serve", pack, "--port", 0, status=2).stderr
        server.process.send_signal(signal.SIGINT)
        assert server.process.wait(30) == 0
    assert "16" in cli("serve", pack, env={"MOBPACK_TOKEN": "short"}, status=2).stderr


@pytest.mark.parametrize("name", ["mob.test:8443", "https://mob.test", "[::2]:8443", "*.mob.test"])
def test_a_host_name_that_no_request_could_match_is_refused(pack, name):
    assert (
        "--allow-host takes" in cli("serve", pack / "absent", "--allow-host", name, status=2).stderr
    )


def test_schemathesis_finds_no_server_error(pack, tmp_path):
    with Served(pack, "--model", "rehearsal") as server:
        server.spawn("w")
        config = '[parameters]\n"path.identity" = "w"\n"path.mob_id" = "crew"\n'
        (tmp_path / "schemathesis.toml").write_text(config)
        command = [
            *(sys.executable, "-m", "schemathesis.cli", "run", f"{server.url}/openapi.json"),
            *("--header", f"Authorization: Bearer {TOKEN}", "--seed", "1", "--max-examples", "10"),
            *(
                "--checks",
                "not_a_server_error,response_schema_conformance,content_type_conformance",
            ),
            *("--phases", "examples,coverage,fuzzing", "--exclude-operation-id", "mob_stream"),
        ]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0 and "Tested: 31" in done.stdout, done.stdout + done.stderr
