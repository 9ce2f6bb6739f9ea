"""One provider account: its key, its share of concurrency, retries and timeouts."""

import asyncio
import os
import re
import time
from importlib import import_module
from typing import cast
from urllib.parse import urlsplit

import msgspec
from msgspec import structs

from mobpack_runtime.errors import InputError, ModelError
from mobpack_runtime.limits import models as limits
from mobpack_runtime.ports import Http, HttpResponse, NetworkError
from mobpack_runtime.providers.catalog import PROVIDERS, REHEARSAL, Endpoint, Provider
from mobpack_runtime.providers.codec import Call, Codec, StreamDecoder, Target
from mobpack_runtime.providers.failures import Failure, asked_wait, failure_from
from mobpack_runtime.providers.gate import Gate
from mobpack_runtime.providers.keys import hide
from mobpack_runtime.providers.model import ModelReply, ModelRequest, OnDelta
from mobpack_runtime.providers.relay import Relay
from mobpack_runtime.team.definition.types import ProviderParams
from mobpack_runtime.urls import is_http_url

_REFUSES_SCHEMA = re.compile(
    r"response.?format|output.?(config|format)|json.?schema|mime.?type|text\.format|grammar",
    re.IGNORECASE,
)


class ProviderClient:
    def __init__(self, http: Http, provider: Provider, endpoint: Endpoint) -> None:
        """Raises InputError if the key is missing, or it or the URL is malformed."""
        self.endpoint = endpoint
        self._http = http
        self._provider = provider
        self._key = (endpoint.api_key or "").strip()
        url = (endpoint.base_url or "").strip() or provider.base_url
        self._host = _host_of(url, provider)
        url, _, self._query = url.partition("?")
        self._base_url = url.rstrip("/")
        variable = provider.key_variables[0]
        if provider.needs_key and not self._key and self._host in provider.base_url.split("/"):
            raise InputError(
                f"no key for {provider.account}: set {variable}, or try the team without a model "
                f"with --model {REHEARSAL}",
                code="missing_key",
            )
        if not (self._key.isascii() and self._key.isprintable()):
            raise InputError(f"{variable} holds a character that no key has; paste the key again")
        self._gate = Gate(endpoint.concurrency or provider.concurrency)
        self._idle_seconds = endpoint.idle_seconds or limits.IDLE_SECONDS
        self._throttled: tuple[float, float] | None = None  # first and last of an unbroken run

    def check(self, provider: str, model: str, request: ModelRequest) -> None:
        """Raises InputError for parameters that the API cannot take. Nothing is sent."""
        _codec(provider).encode(request, Target(provider, model, self._base_url))

    async def complete(
        self, provider: str, model: str, request: ModelRequest, on_delta: OnDelta
    ) -> ModelReply:
        """Raises ModelError, or InputError for parameters that the API cannot take."""
        codec = _codec(provider)
        target = Target(provider, model, self._base_url, self._key)
        params = request.params or ProviderParams()
        gate = self._gate
        attempts = failures = throttles = 0
        successes = gate.successes
        while True:
            ticket = await gate.enter(first=attempts > 0)
            attempts += 1
            relay = Relay(on_delta, self._key, quiet=params.reasoning in ("silent", "off"))
            try:
                # Encoded only now, so that a long queue holds no bodies.
                call = codec.encode(request, target)
                body = msgspec.json.encode(call.body)
                decoder = codec.Decoder(relay.delta, params.max_output_tokens)
                reply = await self._attempt(call, body, decoder)
                gate.succeed()
                self._throttled = None
                return relay.reply(reply, len(body))
            except Failure as caught:
                failure = caught
                if failure.code == "rate_limited":
                    throttles = 1 if gate.successes > successes else throttles + 1
                    successes = gate.successes
                    patient = self._note_throttle() and throttles <= limits.THROTTLED_RETRIES
                    wait = _delay(failure, throttles) if patient else None
                elif target.takes_schemas and _refuses_schema(failure, request):
                    target, wait = structs.replace(target, takes_schemas=False), 0.0
                else:
                    failures += 1
                    wait = _delay(failure, failures) if failures <= limits.RETRIES else None
                if wait is not None and failure.code in ("rate_limited", "model_timeout"):
                    gate.push_back(ticket, wait)
            finally:
                gate.leave()
            if wait is None:
                # Raised out here, so that the failure, which may quote the key, is not chained.
                raise self._final_error(failure, request.model, attempts)
            relay.withdraw()
            await asyncio.sleep(wait)

    def _note_throttle(self) -> bool:
        """Whether there is still hope, which ends when the provider has long refused everyone."""
        now = asyncio.get_running_loop().time()
        first, last = self._throttled or (now, now)
        if now - last > limits.THROTTLED_SECONDS:
            first = now
        self._throttled = first, now
        return now - first < limits.THROTTLED_SECONDS

    async def _attempt(self, call: Call, body: bytes, decoder: StreamDecoder) -> ModelReply:
        """Raises Failure."""
        url = call.url
        if self._query:
            url += ("&" if "?" in url else "?") + self._query
        headers = {"content-type": "application/json", **call.headers}
        try:
            try:
                async with (
                    asyncio.timeout(limits.CALL_SECONDS) as scope,
                    _Watchdog(scope, self._idle_seconds) as watchdog,
                    self._http.post(url, headers, body) as response,
                ):
                    if response.status != 200:
                        raise await _read_failure(response)
                    async for chunk in response.chunks():
                        watchdog.last_heard = time.monotonic()
                        decoder.feed(chunk)
                        if decoder.ended:
                            watchdog.linger()
            # A reply that is whole stands, even if the connection ends badly after it.
            except TimeoutError:
                if decoder.stop is None:
                    raise watchdog.failure() from None
            except NetworkError as error:
                if decoder.stop is None:
                    raise Failure(str(error), error.code, retry=error.code != "blocked") from None
            return decoder.finish()
        except Failure:
            raise
        except ModelError as error:
            raise Failure(str(error), error.code, retry=False) from None

    def _final_error(self, failure: Failure, model: str, attempts: int) -> ModelError:
        text = " ".join(hide(hide(str(failure), self._key), self._query).split())
        if len(text) > limits.MAX_ERROR_CHARS:
            text = text[: limits.MAX_ERROR_CHARS] + "..."
        notes = []
        if attempts > 1:
            notes.append(f"tried {attempts} times")
        if failure.wait and failure.wait > limits.MAX_RETRY_AFTER_SECONDS:
            notes.append(f"the server asks for a wait of {failure.wait:.0f} s")
        if failure.code == "unauthorized":
            notes.append(f"check {self._provider.key_variables[0]}")
        elif failure.status == 404 or 300 <= failure.status < 400:
            notes.append(f"check the model's name and {self._provider.url_variable}")
        note = f" ({'; '.join(notes)})" if notes else ""
        return ModelError(f"{model} at {self._host}: {text}{note}", code=failure.code)


class _Watchdog:
    """Ends `scope` after a silence. It wakes now and then; a timer for each chunk costs more."""

    def __init__(self, scope: asyncio.Timeout, seconds: float) -> None:
        self._scope = scope
        self._seconds = seconds
        self._silent = self._lingering = False
        self.last_heard = time.monotonic()

    async def __aenter__(self) -> "_Watchdog":
        self._timer = asyncio.get_running_loop().call_later(self._seconds, self._check)
        return self

    async def __aexit__(self, *error: object) -> None:
        self._timer.cancel()

    def _check(self) -> None:
        left = self.last_heard + self._seconds - time.monotonic()
        if left > 0:
            self._timer = asyncio.get_running_loop().call_later(left, self._check)
        elif not self._scope.expired():
            self._silent = True
            self._scope.reschedule(0)

    def linger(self) -> None:
        if not self._lingering and not self._scope.expired():
            self._lingering = True
            self._scope.reschedule(asyncio.get_running_loop().time() + limits.LINGER_SECONDS)

    def failure(self) -> Failure:
        if self._lingering:
            return Failure("the stream stopped before the reply was finished")
        if self._silent:
            return Failure(f"the server sent nothing for {self._seconds:g} s", "model_timeout")
        return Failure(f"no reply within {limits.CALL_SECONDS:g} s", "model_timeout", retry=False)


def _codec(provider: str) -> Codec:
    return cast(Codec, import_module(PROVIDERS[provider].codec))


def _host_of(url: str, provider: Provider) -> str:
    """The part of the URL that is safe to show. Raises InputError."""
    if not is_http_url(url):
        raise InputError(
            f"the base URL for {provider.account} ({provider.url_variable}) must be an http or "
            f"https URL, such as {provider.base_url}"
        )
    return urlsplit(url).netloc.rpartition("@")[2]


async def _read_failure(response: HttpResponse) -> Failure:
    body = bytearray()
    try:
        async for chunk in response.chunks():
            body += chunk
            if len(body) > limits.MAX_ERROR_BYTES:
                break
    except NetworkError:
        pass  # the status is enough to go on
    failure = failure_from(bytes(body[: limits.MAX_ERROR_BYTES]), response.status)
    header = response.header
    wait = asked_wait(header("retry-after-ms"), header("retry-after"), time.time())
    failure.wait = failure.wait if wait is None else wait
    if (advice := header("x-should-retry")) in ("true", "false"):
        failure.retry = advice == "true"
    return failure


def _refuses_schema(failure: Failure, request: ModelRequest) -> bool:
    refused = request.output_schema is not None and failure.code == "bad_request"
    return refused and _REFUSES_SCHEMA.search(str(failure)) is not None


def _delay(failure: Failure, count: int) -> float | None:
    """Seconds until the next attempt, or None for no more."""
    if not failure.retry:
        return None
    if failure.wait is not None:
        return failure.wait if failure.wait <= limits.MAX_RETRY_AFTER_SECONDS else None
    backoff = min(limits.FIRST_BACKOFF_SECONDS * 2.0 ** (count - 1), limits.MAX_BACKOFF_SECONDS)
    return backoff * (1 - os.urandom(1)[0] / 1024)
