"""The life of an HTTP server: listen, serve, drain and stop."""

import asyncio
import secrets
import signal
import socket
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta

import uvicorn

from mobpack.platform.collecting import short_collections
from mobpack.platform.kept_tokens import kept_token
from mobpack.platform.open_files import allow_many_open_files
from mobpack.server.address import Address, announced
from mobpack.server.app import make_app
from mobpack.server.callers import Clients
from mobpack.server.chores import keep_store_tidy, shrink_after_bursts
from mobpack.server.console import Console
from mobpack.server.guard import LOOPBACK_NAMES
from mobpack.server.protocol import BoundedHttp
from mobpack.server.service import Service
from mobpack_runtime.errors import InputError
from mobpack_runtime.limits import server as limits

_ANY_ADDRESS = {"0.0.0.0": "127.0.0.1", "::": "::1"}


@dataclass(frozen=True)
class Listening:
    host: str
    port: int
    names: Sequence[str] = ()  # by which clients may call it, beside `host` and loopback's
    token: str | None = None  # the operator's own, in place of the kept one
    rate: float = limits.REQUESTS_PER_SECOND
    drain_seconds: float = limits.DRAIN_SECONDS
    new_token: bool = False
    keep_runs: timedelta | None = None


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # it must go on answering while the mobs drain


def listen(options: Listening) -> socket.socket:
    """Raises InputError."""
    family = socket.AF_INET6 if ":" in options.host else socket.AF_INET
    try:
        listener = socket.create_server((options.host, options.port), family=family)
    except OSError as error:
        raise InputError(
            f"cannot listen on {options.host} port {options.port}: {error.strerror}",
            code="cannot_listen",
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # each connection inherits it
    return listener


async def serve_http(service: Service, listener: socket.socket, options: Listening) -> None:
    """Until SIGTERM or SIGINT. Raises MobpackError."""
    signals: asyncio.Queue[None] = asyncio.Queue()
    loop = asyncio.get_running_loop()
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, lambda *_: loop.call_soon_threadsafe(signals.put_nowait, None))
    allow_many_open_files()
    await service.open_mob()
    # Only now, so that a server which cannot start leaves the token of the one that runs.
    owner_token = options.token or kept_token(f"serve {service.mob_id}", renew=options.new_token)
    token = secrets.token_urlsafe(32)  # for commands on this machine, which find it in the store
    clients = Clients(service, [token, owner_token], options.rate)
    console = Console(service.say)
    host = _ANY_ADDRESS.get(options.host, options.host)
    url_host = f"[{host}]" if ":" in host else host
    url = f"http://{url_host}:{listener.getsockname()[1]}"
    config = uvicorn.Config(
        make_app(service, clients, console, [host, *options.names]),
        http=BoundedHttp,
        lifespan="off",
        log_level="error",
        access_log=False,
        server_header=False,
        proxy_headers=False,
        ws_max_size=limits.MAX_LIVE_FRAME_BYTES,
    )
    server = _Server(config)
    address = Address(mob_id=service.mob_id, team=service.team.definition.id, url=url, token=token)
    async with announced(service.runtime.store, address):
        _greet(service, url, owner_token, options)
        serving = asyncio.create_task(server.serve([listener]))
        chores = [
            asyncio.create_task(service.watch()),
            asyncio.create_task(clients.tidy()),
            asyncio.create_task(keep_store_tidy(service, options.keep_runs)),
            asyncio.create_task(shrink_after_bursts(service)),
        ]
        with short_collections():
            await _first(serving, asyncio.create_task(signals.get()))
        service.say(f"Draining for up to {options.drain_seconds:g} s. Signal again to stop now.")
        draining = asyncio.create_task(service.drain(options.drain_seconds))
        await _first(draining, asyncio.create_task(signals.get()))
        for chore in *chores, draining:
            chore.cancel()
        service.stopped.set_result(None)
        console.close()
        await asyncio.gather(*chores, return_exceptions=True)
        await service.runtime.close()
        server.should_exit = True
        await asyncio.wait([serving], timeout=limits.LAST_ANSWERS_SECONDS)
        for stalled in list(server.server_state.connections):
            stalled.transport.abort()
        await serving


def _greet(service: Service, url: str, token: str, options: Listening) -> None:
    say = service.say
    team = service.team
    say(f"Serving {team.name} {team.version} as the mob '{service.mob_id}' at {url}")
    say(f"Console: {url}/" + ("" if options.token else f"#token={token}"))
    if not options.token:
        say(f"Token: {token}")
    if options.host not in LOOPBACK_NAMES:
        say("warning: this is plain HTTP beyond loopback; put a TLS proxy in front of it")


async def _first(work: "asyncio.Task[None]", signalled: "asyncio.Task[None]") -> None:
    await asyncio.wait([work, signalled], return_when=asyncio.FIRST_COMPLETED)
    signalled.cancel()
