"""A call whose answer was lost can be sent again."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.server.support import TOKEN, RpcError, Served, bearer


def test_a_start_or_a_send_with_a_key_is_done_once_even_across_a_kill(pack, model):
    def start(server, token=TOKEN, prompt="Hello", **more):
        return server.rpc("run/start", token, prompt=prompt, idempotency_key="1", **more)

    def send(server, token=TOKEN, **more):
        given = {"identity": "ana", "content": "Note", "idempotency_key": "1"} | more
        return server.rpc("mob/send", token, mob_id="crew", **given)["work_ref"]

    with Served(pack) as server, ThreadPoolExecutor(8) as pool:
        other = server.grant("other", "send_command")
        server.spawn("ana")
        server.spawn("ben")
        (run_id,) = {run["run_id"] for run in pool.map(start, [server] * 8)}
        (work_ref,) = set(pool.map(send, [server] * 8))
        server.rpc("run/wait", run_id=run_id)
        server.rpc("mob/wait_work", mob_id="crew", work_ref=work_ref)
        server.process.kill()
        server.process.wait()
    with Served(pack) as server:
        again = start(server, subscribe=True)
        assert (again["run_id"], send(server)) == (run_id, work_ref) and again["stream_id"]
        body = {"prompt": "Hello", "idempotency_key": "1"}
        by_rest = server.http.post("/v1/runs", json=body, headers=bearer(TOKEN)).json()
        assert by_rest["run_id"] == run_id
        assert len(server.rpc("run/list")["runs"]) == 1 and len(model.requests) == 3
        with pytest.raises(RpcError, match="another request"):
            start(server, prompt="Something else")

        assert start(server, other)["run_id"] != run_id
        assert len({work_ref, send(server, other), send(server, identity="ben")}) == 3
        assert send(server, content="Another note") != work_ref
        with pytest.raises(RpcError, match="work_ref"):  # or a caller could use up another's key
            send(server, other, idempotency_key=None, work_ref=work_ref)
        with pytest.raises(RpcError, match="work_ref"):
            send(server, work_ref="mine")


def test_a_key_is_free_again_after_a_refusal_or_once_its_run_is_deleted(server):
    with pytest.raises(RpcError):
        server.rpc("run/start", flow="absent", idempotency_key="k")
    first = server.rpc("run/start", prompt="One", idempotency_key="k")
    server.rpc("run/wait", run_id=first["run_id"])
    server.rpc("run/rm", run_ids=[first["run_id"]])
    second = server.rpc("run/start", prompt="Two", idempotency_key="k")
    assert "Two" in server.rpc("run/wait", run_id=second["run_id"])["result"]


def test_a_repeat_is_answered_though_the_first_sending_used_up_a_grant(server):
    ana, ben = (server.grant(name, "guest", limits={"max_runs_at_once": 1}) for name in "ab")
    request = {"prompt": "hang", "idempotency_key": "1"}
    first = server.rpc("run/start", ana, **request)
    assert server.rpc("run/start", ana, **request) == first
    assert server.rpc("run/start", ben, **request)["run_id"] != first["run_id"]
