"""One provider account: its key, its share of concurrency, retries and timeouts."""

import asyncio
import time
from contextlib import closing
from urllib.parse import urlsplit

import msgspec
from msgspec import structs

from mobpack_runtime.errors import InputError, ModelError
from mobpack_runtime.limits import models as limits
from mobpack_runtime.messages import File
from mobpack_runtime.ports import Http, HttpResponse, NetworkError
from mobpack_runtime.providers.catalog import Endpoint, Provider
from mobpack_runtime.providers.codec import IS_OLLAMA, Call, Dialect, StreamDecoder, Target
from mobpack_runtime.providers.encoding import codec_for, encode
from mobpack_runtime.providers.failures import Failure, asked_wait, failure_from
from mobpack_runtime.providers.gate import Gate
from mobpack_runtime.providers.keys import hide, secrets_of
from mobpack_runtime.providers.model import ModelReply, ModelRequest, OnDelta
from mobpack_runtime.providers.relay import Relay
from mobpack_runtime.providers.retries import Retries, ServerHistory
from mobpack_runtime.providers.watchdog import Watchdog
from mobpack_runtime.team.definition.types import ProviderParams
from mobpack_runtime.urls import is_http_url


class ProviderClient:
    def __init__(self, http: Http, provider: Provider, endpoint: Endpoint) -> None:
        """Raises InputError if the key is missing, or it or the URL is malformed."""
        self.endpoint = endpoint
        self._http = http
        self._provider = provider
        self._key = (endpoint.api_key or "").strip()
        url = (endpoint.base_url or "").strip() or provider.base_url
        self._host = _host_of(url, provider)
        self._secrets = secrets_of(self._key, url)
        url, _, self._query = url.partition("?")
        self.base_url = url.rstrip("/")
        variable = provider.key_variables[0]
        if provider.needs_key and not self._key and self._host in provider.base_url.split("/"):
            raise InputError(f"no key for {provider.account}: set {variable}", code="missing_key")
        if not (self._key.isascii() and self._key.isprintable()):
            raise InputError(f"{variable} holds a character that no key has; paste the key again")
        self._gate = Gate(endpoint.concurrency or provider.concurrency)
        self._idle_seconds = endpoint.idle_seconds or limits.IDLE_SECONDS
        self._history = ServerHistory()
        self._dialects: dict[tuple[str, str], Dialect] = {}  # by provider and model

    def check(self, provider: str, model: str, request: ModelRequest) -> None:
        """Raises InputError for parameters that the API cannot take. Nothing is sent."""
        encode(request, Target(provider, model, self.base_url))

    async def complete(
        self, provider: str, model: str, request: ModelRequest, on_delta: OnDelta
    ) -> ModelReply:
        """Raises ModelError, or InputError for parameters that the API cannot take."""
        dialect = self._dialects.get((provider, model)) or Dialect()
        if dialect.uses_ollama_api:
            _refuse_pdfs("Ollama", request)
        if not self._provider.takes_pdfs:
            _refuse_pdfs(provider, request)
        if any(message.has_result_images for message in request.messages):
            from mobpack_runtime.providers.result_images import with_images_apart

            request = structs.replace(request, messages=with_images_apart(request.messages))
        target = Target(provider, model, self.base_url, api_key=self._key, dialect=dialect)
        with closing(Retries(self._history)) as retries:
            return await self._complete(target, request, on_delta, retries)

    async def _complete(
        self, target: Target, request: ModelRequest, on_delta: OnDelta, retries: Retries
    ) -> ModelReply:
        first_dialect = target.dialect
        params = request.params or ProviderParams()
        attempts = 0
        while True:
            ticket = await self._gate.enter(first=attempts > 0)
            attempts += 1
            relay = Relay(on_delta, self._key, quiet=params.reasoning in ("silent", "off"))
            try:
                # Encoded only now, so that a long queue holds no bodies.
                call = encode(request, target)
                body = msgspec.json.encode(call.body)
                decoder = codec_for(request, target).Decoder(relay.delta, params.max_output_tokens)
                decoder.stops_at_ollama = target.dialect.uses_ollama_api is None
                reply = await self._attempt(call, body, decoder)
                self._gate.succeed()
                self._history.note_success()
                if target.dialect != first_dialect:
                    self._dialects[target.provider, target.model] = target.dialect
                if request.tools:
                    reply = _mended(reply, request, target, relay)
                return relay.reply(reply, len(body))
            except Failure as caught:
                failure = caught
                other = _concession(target, request, failure)
                if other := other or _back_from_ollama(target, first_dialect, failure):
                    target = other
                    relay.withdraw()
                    continue
                wait = retries.wait_after(failure)
                if wait is not None and failure.code in ("rate_limited", "model_timeout"):
                    self._gate.push_back(ticket, wait)
            finally:
                self._gate.leave()
            if wait is None:
                # Raised out here, so that the failure, which may quote the key, is not chained.
                raise self._final_error(failure, request.model, attempts)
            notice = _notice(failure, is_outage=retries.is_outage(failure))
            on_delta("restart", f"{request.model} at {self._host}: {self._hide(notice)}")
            await asyncio.sleep(wait)

    async def _attempt(self, call: Call, body: bytes, decoder: StreamDecoder) -> ModelReply:
        """Raises Failure."""
        try:
            await self._stream(call, body, decoder)
            return decoder.finish()
        except Failure:
            raise
        except ModelError as error:
            raise Failure(str(error), error.code, retry=False) from None

    async def _stream(self, call: Call, body: bytes, decoder: StreamDecoder) -> None:
        url = call.url
        if self._query:
            url += ("&" if "?" in url else "?") + self._query
        headers = {"content-type": "application/json", **call.headers}
        scope = asyncio.timeout(None)
        with closing(Watchdog(scope, self._idle_seconds)) as watchdog:
            try:
                async with scope, self._http.post(url, headers, body) as response:
                    await self._check_status(response)
                    async for chunk in response.chunks():
                        watchdog.hear()
                        decoder.feed(chunk)
                        if decoder.ended:
                            watchdog.linger()
                return
            except TimeoutError:
                failure = watchdog.failure
            except NetworkError as error:
                failure = Failure(str(error), error.code, retry=error.code != "blocked")
                failure.is_outage = bool(error.facts.get("is_outage"))
        # A reply that is whole stands, even if the connection ends badly after it.
        if decoder.stop is None:
            raise failure

    async def _check_status(self, response: HttpResponse) -> None:
        """Raises Failure."""
        if response.status == 200:
            self._history.has_answered = True
            return
        failure = await _read_failure(response)
        if failure.code in ("provider_error", "rate_limited"):
            self._history.has_answered = True
        raise failure

    def _hide(self, text: str) -> str:
        for secret in self._secrets:
            text = hide(text, secret)
        return text

    def _final_error(self, failure: Failure, model: str, attempts: int) -> ModelError:
        text = " ".join(self._hide(str(failure)).split())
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
        message = f"{model} at {self._host}: {text}{note}"
        return ModelError(message, code=failure.code, status=failure.status)


def _refuse_pdfs(provider: str, request: ModelRequest) -> None:
    for message in request.messages:
        for block in message.blocks:
            if type(block) is File:
                raise ModelError(
                    f"{provider} takes no PDF, so it cannot be shown {block.name}; have the team "
                    "read the file's text, or use another provider",
                    code="bad_request",
                )


def _mended(reply: ModelReply, request: ModelRequest, target: Target, relay: Relay) -> ModelReply:
    """Most replies need no mending, and a page then does not fetch the code for it."""
    text = reply.message.text
    if not (reply.message.tool_calls or any(tool.name in text for tool in request.tools)):
        return reply
    from mobpack_runtime.providers.mending import mend_calls

    mended = mend_calls(reply, request, target)
    if mended.stop_reason != reply.stop_reason:
        relay.hold()  # what was shown as text was a call
    return mended


def _concession(target: Target, request: ModelRequest, failure: Failure) -> Target | None:
    """Another way to put a request that was refused."""
    if failure.code not in ("bad_request", "context_overflow", IS_OLLAMA):
        return None
    from mobpack_runtime.providers.concessions import concessions

    for other in concessions(target, request, failure):
        if encode(request, other) != encode(request, target):
            return other
    return None


def _back_from_ollama(target: Target, first: Dialect, failure: Failure) -> Target | None:
    """A gateway may pass on Ollama's replies, and not its own API."""
    is_untried = target.dialect.uses_ollama_api and not first.uses_ollama_api
    is_refused = failure.code in ("bad_request", "bad_reply", "unauthorized", "blocked")
    if not (is_untried and is_refused):
        return None
    return structs.replace(target, dialect=structs.replace(first, uses_ollama_api=False))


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
    if wait is not None:
        failure.wait = wait
    if (advice := header("x-should-retry")) in ("true", "false"):
        failure.retry = advice == "true"
    return failure


def _notice(failure: Failure, *, is_outage: bool) -> str:
    """In our own words, which hold no key and are the same for each call that waits."""
    if failure.code in ("network_error", "model_timeout"):
        reason = str(failure)
    elif failure.status:
        reason = f"error {failure.status}"
    else:
        reason = "a broken reply"
    how_long = f" for up to {limits.OUTAGE_SECONDS / 60:g} minutes" if is_outage else ""
    return f"{reason}; trying again{how_long}"
