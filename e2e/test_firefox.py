"""One run in Firefox, driven over WebDriver BiDi."""

import asyncio
import json
import re
import shutil
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count

import aiohttp

from e2e.sites import READY, using
from tests.model_server import ModelServer

# Firefox calls home at start. This proxy is a closed port, and loopback does not go through it.
PREFERENCES = """
user_pref("network.proxy.type", 1);
user_pref("network.proxy.http", "127.0.0.1");
user_pref("network.proxy.ssl", "127.0.0.1");
user_pref("network.proxy.http_port", PORT);
user_pref("network.proxy.ssl_port", PORT);
user_pref("network.proxy.failover_direct", false);
user_pref("network.proxy.allow_bypass", false);
user_pref("network.dns.disabled", true);
"""


@contextmanager
def firefox(profile):
    """Gives the URL of its BiDi socket."""
    program = shutil.which("firefox-esr") or shutil.which("firefox")
    assert program, "this test needs Firefox on PATH"
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        (profile / "user.js").write_text(PREFERENCES.replace("PORT", str(closed.getsockname()[1])))
        command = [program, "--headless", "--profile", profile, "--remote-debugging-port", "0"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            try:
                found = (re.search(r"BiDi listening on (\S+)", line) for line in process.stderr)
                yield f"{next(filter(None, found))[1]}/session"
            finally:
                process.terminate()


async def evaluate_at_each_visit(bidi_url, url, scripts):
    async with aiohttp.ClientSession() as client, client.ws_connect(bidi_url) as connection:
        numbers = count(1)

        async def send(method, **params):
            await connection.send_json({"id": next(numbers), "method": method, "params": params})
            reply = await connection.receive_json(timeout=120)
            assert reply["type"] == "success", reply
            return reply["result"]

        await send("session.new", capabilities={})
        tab = (await send("browsingContext.create", type="tab"))["context"]
        values = []
        for script in scripts:
            await send("browsingContext.navigate", context=tab, url=url, wait="complete")
            expression = f"({READY})().then(async () => JSON.stringify(await {script}))"
            done = await send(
                "script.evaluate", expression=expression, target={"context": tab}, awaitPromise=True
            )
            assert done["type"] == "success", done
            values.append(json.loads(done["result"]["value"]))
        return values


def test_a_run_streams_and_is_there_after_a_reload(author, starter_site, tmp_path, enter):
    server = enter(ModelServer("Roll back."))
    run = f"(mob.configure({using(server)}), mob.run({{ prompt: 'Hello' }}))"
    visits = evaluate_at_each_visit(
        enter(firefox(tmp_path)), enter(author.serve(starter_site)), [run, "mob.runs()"]
    )
    with ThreadPoolExecutor() as thread:  # Playwright may hold this one's event loop
        report, runs = thread.submit(asyncio.run, visits).result()

    assert report["result"] == "Roll back."
    assert [(run["run_id"], run["status"]) for run in runs] == [(report["run_id"], "completed")]
