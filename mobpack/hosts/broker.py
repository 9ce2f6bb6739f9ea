"""The connection to NATS: TLS, credentials, and each host's JetStream stream."""

import asyncio
import ipaddress
import logging
import os
import re
import ssl
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, Self
from urllib.parse import urlsplit

import nats
from nats.aio.client import Client, RawCredentials
from nats.aio.msg import Msg
from nats.js import api

from mobpack.platform.tls import tls_context
from mobpack_runtime.errors import InputError
from mobpack_runtime.limits import hosts as limits
from mobpack_runtime.ports import NetworkError

log = logging.getLogger("mobpack")

OnMessage = Callable[[Msg], Awaitable[None]]

# The variables that the `nats` command reads.
_CREDENTIALS = {"user": "NATS_USER", "password": "NATS_PASSWORD", "token": "NATS_TOKEN"}
_SEED = r"SU[A-Z2-7]{56}"
_JWT_AND_SEED = rf"(?s).*BEGIN NATS USER JWT-+\n\S+\n.*BEGIN USER NKEY SEED-+\n{_SEED}\n.*"


def checked_url(url: str) -> str:
    """Raises InputError."""
    try:
        parts = urlsplit(url)
        host = parts.hostname or ""
        _ = parts.port  # raises for one that is not a number
    except ValueError:
        parts = urlsplit("")
        host = ""
    if parts.scheme not in ("nats", "tls") or not host:
        raise InputError("a broker's URL is nats://HOST:PORT or tls://HOST:PORT")
    if "@" in parts.netloc:
        raise InputError(
            "a broker's URL is shown and stored, so give credentials in NATS_USER and "
            "NATS_PASSWORD, NATS_TOKEN, NATS_NKEY or NATS_CREDS"
        )
    is_loopback = host == "localhost"
    with suppress(ValueError):
        is_loopback = ipaddress.ip_address(host).is_loopback
    if parts.scheme == "nats" and not is_loopback:
        raise InputError(
            f"a broker beyond loopback needs TLS: use tls://{parts.netloc}, with NATS_CA for a "
            "private certificate authority",
            code="tls_required",
        )
    return url


def _secret(variable: str, shape: str, what: str) -> str:
    """Checked here, because nats-py spins for ever on a file without a JWT."""
    path = Path(os.environ[variable])
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            text = file.read(limits.MAX_CREDENTIALS_CHARS).strip()
    except OSError as error:
        # Not the path, which may be the secret itself.
        raise InputError(f"{variable} must name a file: {error.strerror}") from None
    if not re.fullmatch(shape, text):
        raise InputError(f"{variable} names {path}, which must hold {what}")
    return text


def _options(url: str) -> dict[str, Any]:
    options: dict[str, Any] = {}
    for option, variable in _CREDENTIALS.items():
        if value := os.environ.get(variable):
            options[option] = value
    if os.environ.get("NATS_CREDS"):
        what = "a user's JWT and seed, as `nsc generate creds` writes them"
        options["user_credentials"] = RawCredentials(_secret("NATS_CREDS", _JWT_AND_SEED, what))
    elif os.environ.get("NATS_NKEY"):
        options["nkeys_seed_str"] = _secret("NATS_NKEY", _SEED, "a user's seed, which starts SU")
    if url.startswith("tls:"):
        authority = os.environ.get("NATS_CA")
        context = ssl.create_default_context(cafile=authority) if authority else tls_context()
        options["tls"] = context
        if certificate := os.environ.get("NATS_CERT"):
            context.load_cert_chain(certificate, os.environ.get("NATS_KEY"))
    return options


class _Inbox(NamedTuple):
    host: str
    subjects: str


class Broker:
    def __init__(self, url: str) -> None:
        self.url = checked_url(url)
        self.client = Client()
        self._inboxes: dict[str, _Inbox] = {}  # by consumer
        self._first_error: asyncio.Future[Exception] = asyncio.get_running_loop().create_future()
        self._repair: asyncio.Task[None] | None = None

    async def connect(self, *, patient: bool = False) -> Self:
        """A `patient` caller waits for a broker that is away. Raises NetworkError."""
        try:
            connecting = asyncio.ensure_future(
                self.client.connect(
                    self.url,
                    error_cb=self._on_error,
                    reconnected_cb=self._on_reconnect,
                    max_reconnect_attempts=-1,
                    reconnect_time_wait=limits.PROBE_SECONDS,  # type: ignore[arg-type]
                    ping_interval=2,  # a cut link gives no error, so it must be noticed
                    pending_size=limits.MAX_FRAME_BYTES,
                    **_options(self.url),
                )
            )
        except OSError as error:
            raise InputError(f"cannot read NATS_CA, NATS_CERT or NATS_KEY: {error}") from None
        ends: list[asyncio.Future[Any]] = [connecting]
        if not patient:
            ends.append(self._first_error)
        try:
            await asyncio.wait(
                ends, timeout=limits.LONG_SILENCE_SECONDS, return_when=asyncio.FIRST_COMPLETED
            )
        finally:
            connected = connecting.done() and connecting.exception() is None
            if not connected:
                connecting.cancel()
                await asyncio.gather(connecting, return_exceptions=True)
                await self.close()
        if connected:
            return self
        why: BaseException | None = None
        if self._first_error.done():
            why = self._first_error.result()
        elif not connecting.cancelled():
            why = connecting.exception()
        raise NetworkError(
            f"cannot use the broker at {self.url}: {str(why or '') or 'no answer'}",
            code="host_unavailable",
        )

    async def _on_error(self, error: Exception) -> None:
        log.debug("NATS: %r", error)
        if not self._first_error.done():
            self._first_error.set_result(error)

    async def _on_reconnect(self) -> None:
        if self._repair is None or self._repair.done():
            self._repair = asyncio.create_task(self._declare_again())

    async def _declare_again(self) -> None:
        """A broker that lost its disk has neither streams nor consumers."""
        while True:
            try:
                for consumer, inbox in list(self._inboxes.items()):
                    await self._declare(inbox.host, consumer, inbox.subjects)
                return
            except NetworkError:
                await asyncio.sleep(limits.PROBE_SECONDS)

    async def listen(self, host: str, consumer: str, subjects: str, on_message: OnMessage) -> None:
        """Get what is sent to `subjects` under the host's stream. Raises NetworkError."""
        await self.client.subscribe(f"mobpack-inbox.{host}.{consumer}", cb=on_message)
        await self._declare(host, consumer, subjects)
        self._inboxes[consumer] = _Inbox(host, subjects)

    async def _declare(self, host: str, consumer: str, subjects: str) -> None:
        stream = f"mobpack-{host}"
        jetstream = self.client.jetstream(timeout=2)
        try:
            await jetstream.add_stream(
                name=stream,
                subjects=[f"mobpack.{host}.>"],
                max_age=limits.BROKER_KEEPS_SECONDS,
                duplicate_window=1,
            )
            # No acknowledgements: a broker's would come before its sync, so only an answer counts.
            await jetstream.add_consumer(
                stream,
                durable_name=consumer,
                filter_subject=f"mobpack.{host}.{subjects}",
                deliver_subject=f"mobpack-inbox.{host}.{consumer}",
                deliver_policy=api.DeliverPolicy.NEW,
                ack_policy=api.AckPolicy.NONE,
                inactive_threshold=limits.LONG_SILENCE_SECONDS,
            )
        except (nats.errors.Error, TimeoutError) as error:
            raise NetworkError(
                f"cannot set up JetStream on {self.url} ({error}); is nats-server run with -js?",
                code="host_unavailable",
            ) from None

    async def publish(self, subject: str, data: bytes) -> None:
        """Never fails: what matters is sent again until it is answered."""
        if self.client.is_connected:
            with suppress(nats.errors.Error, OSError):
                await self.client.publish(subject, data)

    async def close(self) -> None:
        if self._repair is not None:
            self._repair.cancel()
        with suppress(nats.errors.Error, OSError, TimeoutError):
            async with asyncio.timeout(limits.INTERRUPT_SECONDS):
                await self.client.close()
