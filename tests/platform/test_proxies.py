"""One rule for proxies, in every HTTP client. Each server and proxy here is on loopback."""

import asyncio
import os
import socket
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from mobpack.packs.registry import oci
from mobpack.packs.registry.https import download
from mobpack.packs.registry.references import Url
from mobpack.platform import telemetry
from mobpack.platform.http import HttpClient
from mobpack.platform.proxies import proxy_for
from mobpack.server import client as server_client
from mobpack.tools import mcp_client
from mobpack_runtime.ports import NetworkError
from mobpack_runtime.team.definition.types import McpServer

FAR = "far.invalid"  # resolves to loopback in these tests
SOCKS = "socks5h://me:hunter2@127.0.0.1:1"


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.seen.append(self.headers)
        self.send_response(400)
        self.send_header("content-length", "0")
        self.end_headers()

    do_POST = do_CONNECT = do_GET

    def log_message(self, *arguments):
        pass


def _listen():
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.seen = []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


origin = pytest.fixture(_listen, name="origin")
proxy = pytest.fixture(_listen, name="proxy")


@pytest.fixture(autouse=True)
def own_network(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    resolve = socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda _, *a, **k: resolve("127.0.0.1", *a, **k))


async def model(url):
    http = HttpClient()
    try:
        async with http.post(url, {}, b"{}"):
            pass
    finally:
        await http.close()


async def mcp(url):
    async with mcp_client.connect(McpServer(name="m", url=url)):
        pass


async def pack_download(url):
    await asyncio.to_thread(list, download(Url(url, None)))


async def registry(url):
    with oci._Session(url) as session, pytest.MonkeyPatch.context() as patch:
        patch.setattr(oci, "check_next_url", lambda *_: None)  # which wants TLS beyond loopback
        await asyncio.to_thread(session.get, url)


async def served_mob(url):
    async with server_client._session(server_client.Server(url, "token")) as session:
        await session.post(url)


async def traces(url):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", url)
        await asyncio.to_thread(telemetry._exporter("otlp").export, [])


every_client = pytest.mark.parametrize(
    "client", [model, mcp, pack_download, registry, served_mob, traces]
)


async def ask(client, host, origin):
    with suppress(Exception):  # the servers refuse everything; who was asked is what counts
        await client(f"http://{host}:{origin.server_port}/path")


@every_client
@pytest.mark.parametrize("scheme", ["http", "socks5h"])
@pytest.mark.parametrize(
    ("host", "no_proxy"), [("127.0.0.1", ""), ("app.localhost", ""), (FAR, "other, .invalid")]
)
async def test_loopback_and_no_proxy_are_reached_directly(
    client, scheme, host, no_proxy, origin, proxy, monkeypatch
):
    monkeypatch.setenv("HTTP_PROXY", f"{scheme}://me:hunter2@127.0.0.1:{proxy.server_port}")
    monkeypatch.setenv("no_proxy", no_proxy)
    await ask(client, host, origin)
    assert origin.seen and not proxy.seen
    assert "proxy-authorization" not in origin.seen[0]


@every_client
@pytest.mark.parametrize("variable", ["HTTP_PROXY", "all_proxy"])
async def test_any_other_host_goes_through_the_proxy(client, variable, origin, proxy, monkeypatch):
    monkeypatch.setenv(variable, f"me:hunter2@127.0.0.1:{proxy.server_port}")
    await ask(client, FAR, origin)
    assert proxy.seen and not origin.seen
    assert proxy.seen[0]["proxy-authorization"] == "Basic bWU6aHVudGVyMg=="


@pytest.mark.parametrize("client", [model, mcp, pack_download, registry, served_mob])
@pytest.mark.parametrize("setting", [SOCKS, "http://me:hunter2@127.0.0.1:port"])
async def test_an_unusable_proxy_is_named_and_never_passed_by(client, setting, origin, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", setting)
    with pytest.raises(NetworkError, match=r"HTTP_PROXY.*only HTTP proxies") as caught:
        await client(f"http://{FAR}:{origin.server_port}/path")
    assert "hunter2" not in str(caught.value) and not origin.seen


@pytest.mark.parametrize(
    ("url", "no_proxy", "is_direct"),
    [
        ("https://[::1]:8/", "", True),
        ("https://127.8.8.8/", "", True),
        ("https://0.0.0.0/", "", True),
        ("https://LOCALHOST./", "", True),
        ("https://localhost.invalid/", "", False),
        ("https://a.invalid/", "*", True),
        ("https://me@api.a.invalid:8/", "a.invalid", True),
        ("https://api.a.invalid/", "*.a.invalid", True),
        ("https://ba.invalid/", "a.invalid", False),
        ("https://a.invalid:8/", "a.invalid:9", False),
        ("https://192.0.2.7/", "x,192.0.2.0/24", True),
        ("https://192.0.2.7/", "192.0.2.128/25,bad/mask", False),
        ("https://[2001:db8::1]:8/", "2001:db8::1", True),
    ],
)
def test_the_rule(url, no_proxy, is_direct, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "http://proxy.invalid:3128")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    assert proxy_for(url) == (None if is_direct else "http://proxy.invalid:3128")
