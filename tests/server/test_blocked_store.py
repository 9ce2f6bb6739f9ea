"""A server answers questions while a stopped process keeps it from writing."""

import signal
from concurrent.futures import ThreadPoolExecutor

from mobpack.api.mobs import default_store_path
from tests.server.support import cli, eventually
from tests.store.writers import stop_while_writing, stopped_process


def test_health_and_reads_answer_while_a_write_waits(server):
    run_id = server.rpc("run/start", prompt="Hello")["run_id"]
    server.rpc("run/wait", run_id=run_id)
    events = server.rpc("mob/events", mob_id="crew")
    with (
        ThreadPoolExecutor() as threads,
        stopped_process(stop_while_writing, default_store_path()) as writer,
    ):
        spawning = threads.submit(server.spawn, "w")
        eventually(lambda: "waiting to write" in server.log)
        assert server.http.get("/health").json() == {"status": "ok"}
        assert [run["run_id"] for run in server.rpc("run/list")["runs"]] == [run_id]
        assert server.rpc("mob/events", mob_id="crew") == events
        assert run_id in cli("runs").stdout
        assert "Hello" in cli("logs", run_id).stdout
        assert not spawning.done()
        writer.send_signal(signal.SIGCONT)
        spawning.result()
    assert server.ask("w", "Hello") == "Re: Hello"
