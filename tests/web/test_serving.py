"""`web serve` and its proxy, on a folder that only looks like a site."""

import gzip
import re
from itertools import pairwise
from random import Random

import aiohttp
import pytest
from yarl import URL

from mobpack.web.key_filter import KeyFilter
from mobpack.web.serving import serve_site
from mobpack_runtime.errors import InputError, ModelError
from mobpack_runtime.providers.catalog import Endpoint
from mobpack_runtime.providers.failures import failure_from
from tests.model_server import ModelServer, Verbatim, chunk, error, sse
from tests.providers.helpers import decode

KEY = "sk-held-by-the-server"
ESCAPED_DASH = "\\u002d"
BODY = {"messages": [{"role": "user", "content": "Hello"}]}


@pytest.fixture
def site(tmp_path):
    folder = tmp_path / "site"
    (folder / "static").mkdir(parents=True)
    (folder / "site.json").write_text('{"mobpack_site": 1}')
    (folder / "index.html").write_text("Page")
    (folder / "static" / "a.js").write_text("0123456789")
    (folder / "static" / "a.js.gz").write_bytes(gzip.compress(b"0123456789"))
    (folder / ".env").write_text("secret")
    (tmp_path / "outside").write_text("secret")
    (folder / "link").symlink_to(tmp_path / "outside")
    return folder


@pytest.fixture
async def client():
    async with aiohttp.ClientSession(cookie_jar=aiohttp.CookieJar(unsafe=True)) as client:
        yield client


async def test_it_serves_ranges_and_precompressed_copies(site, client):
    async with serve_site(site, port=0) as url:
        whole = await client.get(f"{url}static/a.js")
        assert (whole.headers["content-encoding"], whole.content_type) == (
            "gzip",
            "text/javascript",
        )
        assert "immutable" in whole.headers["cache-control"]
        headers = {"range": "bytes=2-4", "accept-encoding": "identity"}
        part = await client.get(f"{url}static/a.js", headers=headers)
        assert (part.status, await part.text()) == (206, "234")
        assert (await client.get(url)).headers["cache-control"] == "no-cache"


@pytest.mark.parametrize(
    "path", [".env", "link", "../outside", "%2e%2e%2foutside", "static", "a%00b", "x" * 300]
)
async def test_it_serves_nothing_hidden_or_outside_the_folder(site, client, path):
    async with serve_site(site, port=0) as url:
        assert (await client.get(URL(url + path, encoded=True))).status == 404


async def test_it_answers_only_to_loopback_names(site, client):
    async with serve_site(site, port=0) as url:
        assert (await client.get(url, headers={"host": "rebound.test"})).status == 403


async def test_a_taken_port_and_options_for_a_built_site_are_refused(site):
    async with serve_site(site, port=0) as url:
        for options, reason in [
            ({"port": URL(url).port}, "choose another"),
            ({"port": 0, "endpoints": ["https://llm.test"]}, "built already"),
            ({"port": 0, "proxy": {}}, "OPENAI_API_KEY"),
        ]:
            with pytest.raises(InputError, match=reason):
                await serve_site(site, **options).__aenter__()


@pytest.fixture
def provider():
    with ModelServer("Hi") as server:
        yield server


@pytest.fixture
async def post(site, client, provider):
    """Call the proxy as its page would, but for the headers that are given."""
    held = {name: Endpoint(provider.base_url, KEY) for name in ("openai", "gemini", "ollama")}
    async with serve_site(site, port=0, proxy=held) as link:
        url = str((await client.get(link)).url)
        token = (await (await client.get(f"{url}site.json")).json())["proxy"]["token"]

        async def post(path="openai/chat/completions", key_in="authorization", **changes):
            key = f"Bearer {token}" if key_in == "authorization" else token
            headers = {key_in: key, "origin": url.rstrip("/"), "cookie": "mine=1"} | changes
            address = URL(f"{url}_proxy/{path}", encoded=True)
            return await client.post(address, json=BODY, headers=headers)

        yield post


async def test_the_proxy_forwards_ollamas_chat_and_no_other_part_of_its_api(post, provider):
    await (await post("ollama/api/chat")).read()
    assert (await post("ollama/api/delete")).status == 404
    assert provider.paths == ["/api/chat"]


async def test_the_proxy_swaps_the_token_for_the_key_and_sends_no_cookie(post, provider):
    assert "[DONE]" in await (await post()).text()
    gemini = "/v1beta/models/gemini-2.5-pro:streamGenerateContent?alt=sse"
    await (await post(f"gemini{gemini}", key_in="x-goog-api-key")).read()

    assert provider.paths == ["/v1/chat/completions", f"/v1{gemini}"]
    assert provider.headers[0]["authorization"] == f"Bearer {KEY}"
    assert provider.headers[1]["x-goog-api-key"] == KEY
    assert "cookie" not in provider.headers[0]


@pytest.mark.parametrize(
    "change",
    [
        {"origin": "http://localhost:1"},
        {"origin": "null"},
        {"authorization": "Bearer guess"},
        {"path": "anthropic/v1/messages"},
        {"path": "openai/files"},
        {"path": "openai/%2e%2e/chat/completions"},
    ],
)
async def test_the_proxy_serves_only_its_own_page_and_only_model_calls(post, provider, change):
    assert (await post(**change)).status in (403, 404)
    assert provider.connections == 0


async def test_an_error_comes_through_without_the_key(post, provider):
    provider.script = error(429, f"slow down, {KEY}", {"retry-after": "3"})
    response = await post()
    assert (response.status, response.headers["retry-after"]) == (429, "3")
    assert (await response.json())["error"]["message"] == "slow down, [key hidden]"


ECHOES = [
    f'data: {{"error": {{"message": "bad key {KEY}"}}}}\n\n',
    f"event: error\r\ndata: {KEY}\r\n\r\n",
    f'{{"error": "{KEY.replace("-", ESCAPED_DASH)}"}}',
]


@pytest.mark.parametrize("echo", ECHOES)
@pytest.mark.parametrize("size", [1, 7, 1000])
async def test_a_key_that_is_echoed_in_a_200_is_hidden(post, provider, echo, size):
    body = f"data: é\n\n{echo}".encode()
    pieces = [body[at : at + size] for at in range(0, len(body), size)]
    headers = {"content-type": f"text/event-stream; key={KEY}", "retry-after": KEY}
    provider.script = Verbatim(pieces, headers=headers, pause=0.001)
    response = await post()
    shown = body.decode().replace(ESCAPED_DASH, "-").replace(KEY, "[key hidden]")
    assert await response.text() == shown
    assert KEY not in repr(response.raw_headers)


async def test_a_reply_that_spells_out_the_key_in_several_events_is_stopped(post, provider):
    provider.script = f"Bad key {KEY}"
    shown = []
    with pytest.raises(ModelError, match="repeats the key"):
        decode("openai", [await (await post()).read()], lambda _, text: shown.append(text))
    assert KEY[:12] not in "".join(shown)


async def test_an_event_is_passed_on_before_the_stream_ends(post, provider):
    provider.script = Verbatim([b"data: one\n\n"], then="hang")
    async with await post() as response:
        assert await response.content.readexactly(11) == b"data: one\n\n"


async def test_a_provider_that_the_proxy_cannot_reach_is_no_outage_to_wait_for(post, provider):
    provider.__exit__()
    response = await post()
    assert failure_from(await response.read(), response.status).code == "network_error"


async def test_a_stream_that_breaks_does_not_look_whole(post, provider):
    provider.script = Verbatim([b"data: {"], then="drop")
    with pytest.raises(aiohttp.ClientError):
        await (await post()).read()


async def test_only_who_has_the_printed_link_gets_the_proxys_token(site, client, provider):
    held = {"openai": Endpoint(provider.base_url, KEY)}
    async with serve_site(site, port=0, proxy=held) as link:
        url = link.partition("?")[0]
        for path in "", "site.json", "site.json?access=é", "static/../site.json":
            assert (await client.get(url + path)).status == 403
        page = await client.get(link)
        assert (str(page.url), await page.text()) == (url, "Page")
        assert "proxy" in await (await client.get(f"{url}site.json")).json()


async def test_the_link_and_the_proxys_token_outlast_a_restart_until_renewed(
    site, client, provider
):
    async def secrets_of_a_start(**options):
        held = {"openai": Endpoint(provider.base_url, KEY)}
        async with serve_site(site, port=0, proxy=held, **options) as link:
            url = str((await client.get(link)).url)
            token = (await (await client.get(f"{url}site.json")).json())["proxy"]["token"]
            return {URL(link).query["access"], token}

    first = await secrets_of_a_start()
    assert len(first) == 2 and await secrets_of_a_start() == first
    assert not first & await secrets_of_a_start(new_token=True)


def passed_of(key, pieces):
    key_filter = KeyFilter(key, "http://llm.test")
    events = sse(*(chunk(content=piece) for piece in pieces))
    return b"".join([*map(key_filter.feed, events), key_filter.flush()]), b"".join(events)


def test_however_a_key_is_split_no_more_than_its_vendors_mark_passes():
    random = Random(1)
    key = "sk-" + random.randbytes(24).hex().upper()
    for _ in range(300):
        text = random.choice(["", "sk-", "a task-"]) + key
        cuts = sorted(random.sample(range(1, len(text)), random.randint(1, len(text) - 1)))
        passed, _ = passed_of(key, [text[a:b] for a, b in pairwise([0, *cuts, len(text)])])
        shown = "".join(re.findall(r'"content": "(.*?)"', passed.decode()))
        assert key[:4] not in shown, cuts


@pytest.mark.parametrize("pieces", [["sk-he", "l", "p", " me"], ["It ends in ", "sk-he"]])
def test_a_reply_that_only_begins_like_the_key_passes_whole(pieces):
    passed, sent = passed_of(KEY, pieces)
    assert passed == sent
