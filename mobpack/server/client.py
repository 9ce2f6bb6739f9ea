"""An operator's line to a mob: through the server that has it open, or to the stored mob itself."""

import asyncio
import os
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from functools import partial
from http import HTTPStatus
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, cast
from urllib.parse import quote, urlsplit

import msgspec

from mobpack.api.mobs import Host, default_store_path, open_runtime
from mobpack.platform.sqlite_store import SqliteStore
from mobpack.server.address import live_servers
from mobpack_runtime.agent.service import SessionService, TurnLink, TurnRequest, TurnResult
from mobpack_runtime.engine.hooks import Hooks
from mobpack_runtime.errors import InputError, MobError, MobpackError, RefusedError
from mobpack_runtime.files import RunFile
from mobpack_runtime.jsonrpc import INVALID_PARAMS, read_frame, request_frame
from mobpack_runtime.limits.runs import POLL_SECONDS
from mobpack_runtime.limits.server import REQUEST_SECONDS, SEND_SECONDS
from mobpack_runtime.providers.scripted import ScriptedModel
from mobpack_runtime.rpc import Connection
from mobpack_runtime.rpc.defining import team_name_of
from mobpack_runtime.state.ids import root_id
from mobpack_runtime.urls import is_http_url

if TYPE_CHECKING:
    import aiohttp

Call = Callable[..., Awaitable[Any]]  # a method's name, then its parameters but for `mob_id`

_REFUSALS = (
    "unauthorized",
    "scope_denied",
    "not_granted",
    "wrong_host",
    "grant_too_long",
    "owner_only",
)


class Server(NamedTuple):
    url: str
    token: str


async def server_of(mob_id: str, url: str | None) -> Server | None:
    """The one at `url`, or one on this machine that serves the mob's team. Raises MobpackError."""
    if url is not None:
        if not is_http_url(url) or "@" in urlsplit(url).netloc:
            raise InputError(
                "a server needs an address like https://mobs.example.com, with no user or password",
                case="bad_url",
            )
        token = os.environ.get("MOBPACK_TOKEN", "").strip()
        if not (token.isascii() and token.isprintable() and token):
            raise InputError("the server's token must be in MOBPACK_TOKEN", case="no_token")
        return Server(url.partition("#")[0].rstrip("/"), token)
    store = SqliteStore(default_store_path())
    try:
        servers = await live_servers(store)
        root = root_id(mob_id)
        team = await team_name_of(store, root) if mob_id.isprintable() else None
    finally:
        await store.close()
    if team is None:
        served = "".join(f"; '{found.mob_id}' is being served" for found in servers)
        raise MobError(
            f"there is no mob {mob_id!a}{served}", code="mob_not_found", case="no_stored_mob"
        )
    serving = {s.mob_id: Server(s.url, s.token) for s in servers if s.team == team}
    if root in serving:
        return serving[root]
    reaching = None
    for server in serving.values():
        with suppress(MobpackError):  # it may serve another pack of the same name
            async with _session(server) as session:
                await _post(session, server, "mob/status", {"mob_id": root})
                listed = await _post(session, server, "mob/list", {})
            if any(mob["mob_id"] == root for mob in listed["mobs"]):
                return server  # only the one that has it open can change it
            reaching = reaching or server
    return reaching


@asynccontextmanager
async def line_to(
    mob_id: str, url: str | None, host: Host, *, working: bool
) -> AsyncIterator[Call]:
    """A stored mob takes turns meanwhile only if `working`. Calls raise MobpackError."""
    if server := await server_of(mob_id, url):
        async with _session(server) as session:

            async def post(method: str, **params: object) -> Any:
                return await _post(session, server, method, {"mob_id": mob_id, **params})

            yield post
        return
    if not working:
        hooks = Hooks(session_service=lambda inner: cast(SessionService, _Held(inner)))
        host = replace(host, hooks=hooks, default_llm_client=ScriptedModel([]))
    async with open_runtime(host) as runtime:
        connection = Connection(runtime, None, "cli")

        async def call(method: str, **params: object) -> Any:
            return msgspec.to_builtins(await connection.call(method, {"mob_id": mob_id, **params}))

        yield call


async def files_at(url: str, run_id: str, output: Path | None, *, overwrite: bool) -> list[RunFile]:
    """`mobpack.files`, for a run on a server. Raises MobpackError."""
    from mobpack.platform.output_folder import write_files

    server = await server_of("", url)
    assert server is not None
    async with _session(server) as session:
        answer = await _post(session, server, "run/files", {"run_id": run_id})
        try:
            files = msgspec.convert(answer["files"], list[RunFile])
        except (msgspec.ValidationError, LookupError, TypeError):
            raise MobpackError("that is not a mobpack server", case="bad_url") from None
        if output is not None:
            read = partial(_download, session, server, run_id)
            await write_files(files, read, output, overwrite=overwrite)
    return files


async def _download(
    session: "aiohttp.ClientSession", server: Server, run_id: str, name: str
) -> AsyncGenerator[bytes, None]:
    import aiohttp

    url = f"{server.url}/v1/runs/{quote(run_id, safe='')}/files/{quote(name)}"
    timeout = aiohttp.ClientTimeout(sock_connect=REQUEST_SECONDS, sock_read=SEND_SECONDS)
    try:
        async with session.get(url, allow_redirects=False, timeout=timeout) as answer:
            if answer.status != HTTPStatus.OK:
                raise MobpackError(f"the server answered HTTP {answer.status} for {name}")
            async for piece in answer.content.iter_any():
                yield piece
    except aiohttp.ClientError as error:
        raise MobpackError(f"the download of {name} broke: {error}", code="unreachable") from None


@asynccontextmanager
async def live_socket(
    server: Server, mob_id: str, identity: str
) -> AsyncIterator["aiohttp.ClientWebSocketResponse[Any]"]:
    """Raises MobpackError."""
    path = f"/v1/mobs/{quote(mob_id, safe='')}/members/{quote(identity, safe='')}/live"
    async with (
        _session(server) as session,
        session.ws_connect(server.url + path, max_msg_size=0) as socket,
    ):
        yield socket


@asynccontextmanager
async def _session(server: Server) -> AsyncIterator["aiohttp.ClientSession"]:
    import aiohttp

    from mobpack.platform.proxies import proxy_for
    from mobpack.platform.tls import tls_context

    proxy = proxy_for(server.url)
    headers = {"Authorization": f"Bearer {server.token}"}
    timeout = aiohttp.ClientTimeout(sock_connect=REQUEST_SECONDS)  # the server bounds each wait
    try:
        connector = aiohttp.TCPConnector(ssl=tls_context())
        async with aiohttp.ClientSession(
            connector=connector, headers=headers, timeout=timeout, proxy=proxy
        ) as session:
            yield session
    except aiohttp.ClientHttpProxyError as error:  # whose own text holds the proxy's password
        refusal = f"cannot reach {server.url}: the proxy answered HTTP {error.status}"
        raise MobpackError(refusal, code="unreachable") from None
    except aiohttp.ClientError as error:
        raise MobpackError(f"cannot reach {server.url}: {error}", code="unreachable") from None


async def _post(
    session: "aiohttp.ClientSession", server: Server, method: str, params: dict[str, object]
) -> Any:
    try:
        body = request_frame(1, method, params)
    except UnicodeError:
        raise InputError("the text is not valid Unicode; send it as UTF-8") from None
    headers = {"Content-Type": "application/json"}
    async with session.post(
        f"{server.url}/rpc", data=BytesIO(body), headers=headers, allow_redirects=False
    ) as answer:
        return _result_of(await answer.read())


def _result_of(text: bytes) -> Any:
    """Raises the MobpackError that the frame holds, if any."""
    answer = read_frame(text)
    if answer.jsonrpc is None:
        raise MobpackError("that is not a mobpack server", case="bad_url")
    fault = answer.error
    if fault is None:
        return msgspec.json.decode(answer.result)
    facts = fault.data if isinstance(fault.data, dict) else {}
    code = str(facts.pop("code", None))
    plain = InputError if fault.number == INVALID_PARAMS else MobpackError
    kind = RefusedError if code in _REFUSALS else plain
    error = kind(str(fault.message), code=code)
    error.facts = facts
    raise error


class _Held:
    """Lets a turn go on only to end it, so that looking at a mob spends and does nothing."""

    def __init__(self, sessions: SessionService) -> None:
        self._sessions = sessions

    def __getattr__(self, name: str) -> object:
        return getattr(self._sessions, name)

    async def run_turn(self, request: TurnRequest, link: TurnLink) -> TurnResult:
        while not link.halted():
            await asyncio.sleep(POLL_SECONDS / 4)
        return await self._sessions.run_turn(request, link)
