"""Retries and time limits, on virtual time."""

import asyncio
import itertools

import pytest
from pytest import approx

import mobpack
from mobpack_runtime.errors import ModelError
from mobpack_runtime.limits import models as limits
from mobpack_runtime.ports import NetworkError
from tests.model_server import Answer, ModelServer, Verbatim, chunk, error, sse
from tests.providers.helpers import KEY, FakeHttp, ask, ignore, router_for, router_over
from tests.virtual_time import now, on_virtual_time, pass_time, suspend

HOUR = 3600
HALF = sse(chunk(content="Half a"))
WHOLE = Verbatim(sse(chunk("stop", content="Whole."), b"[DONE]"))
BUSY = error(503, "busy")


def refuse():
    raise NetworkError("no connection: Connection refused")


def in_turn(*answers):
    """The last answer repeats."""
    queue = itertools.chain(answers, itertools.repeat(answers[-1]))
    return FakeHttp(lambda: answer() if callable(answer := next(queue)) else answer)


async def outcome(router, on_delta=ignore):
    try:
        return (await router.complete(ask(), on_delta)).message.text
    except ModelError as failure:
        return failure


@pytest.mark.parametrize("seconds", [8, 290])
@pytest.mark.parametrize(
    "trouble", [BUSY, error(529, "overloaded"), Verbatim(sse({"error": {"message": "oh"}}))]
)
@on_virtual_time
async def test_a_failing_server_is_waited_for(trouble, seconds):
    http = FakeHttp(lambda: trouble if now() < seconds else WHOLE)
    assert await outcome(router_over(http)) == "Whole."


@on_virtual_time
async def test_the_wait_is_announced_and_ends_after_five_minutes():
    deltas = []
    http = in_turn(error(503, f"busy, {KEY}"))
    failure = await outcome(router_over(http), lambda *delta: deltas.append(delta))
    assert (failure.code, now()) == ("provider_error", approx(300, abs=2))
    notice = "openai/test at 127.0.0.1:1: error 503; trying again for up to 5 minutes"
    assert deltas == [("restart", notice)] * (len(http.times) - 1)
    assert len(http.times) < 25


@on_virtual_time
async def test_a_server_that_has_answered_is_waited_for():
    router = router_over(FakeHttp(lambda: refuse() if 1 < now() < 280 else WHOLE))
    assert await outcome(router) == "Whole."
    await pass_time(2)
    assert await outcome(router) == "Whole."


@on_virtual_time
async def test_a_server_that_stays_away_is_given_up():
    failure = await outcome(router_over(in_turn(Verbatim(HALF, then="drop"), refuse)))
    assert (failure.code, now()) == ("network_error", approx(300, abs=2))


async def swallow():
    await pass_time(limits.CONNECT_SECONDS)
    raise NetworkError("no connection: no answer")


@pytest.mark.parametrize(
    ("answer", "code", "seconds"),
    [
        (refuse, "network_error", 8),
        (swallow, "network_error", 21),
        (error(501, "Unsupported method ('POST')"), "provider_error", 8),
        (Verbatim([b"<html>Sign in</html>"]), "bad_reply", 8),
        (error(401, "who?"), "unauthorized", 0),
        (error(400, "API key not valid. Please pass a valid API key."), "unauthorized", 0),
        (error(400, "Incorrect API key provided"), "unauthorized", 0),
    ],
)
@on_virtual_time
async def test_a_wrong_address_or_key_fails_within_seconds(answer, code, seconds):
    failure = await outcome(router_over(in_turn(answer)))
    assert failure.code == code and now() <= seconds


@on_virtual_time
async def test_a_long_wait_that_a_failing_server_asks_for_is_kept_within_the_five_minutes():
    http = in_turn(error(503, "busy", {"retry-after": "200"}))
    failure = await outcome(router_over(http))
    assert http.times == [0, 200] and "asks for a wait of 200 s" in str(failure)


@on_virtual_time
async def test_the_wait_that_a_server_asks_for_is_kept():
    http = in_turn(error(429, "later", {"retry-after-ms": "300"}), WHOLE)
    assert await outcome(router_over(http)) == "Whole."
    assert http.times == [0, 0.3]


@on_virtual_time
async def test_a_fan_out_waits_five_minutes_in_all():
    router = router_over(in_turn(BUSY))
    failures = await asyncio.gather(*(outcome(router) for _ in range(200)))
    assert {failure.code for failure in failures} == {"provider_error"}
    assert now() == approx(300, abs=2)


@on_virtual_time
async def test_a_suspension_takes_nothing_from_the_five_minutes():
    suspend(HOUR, after=20)
    http = FakeHttp(lambda: BUSY if now() < HOUR + 280 else WHOLE)
    assert await outcome(router_over(http)) == "Whole."


@on_virtual_time
async def test_a_suspension_is_neither_silence_nor_a_long_call():
    suspend(2 * HOUR, after=2.5)
    http = in_turn(Verbatim([*HALF * 9, *sse(chunk("stop"))], pause=1))
    assert await outcome(router_over(http)) == "Half a" * 9
    assert len(http.times) == 1


@pytest.mark.parametrize(("then", "refusals"), [("drop", 0), ("drop", 8), ("hang", 0)])
@on_virtual_time
async def test_a_connection_that_died_in_a_suspension_is_made_again(then, refusals):
    suspend(2 * HOUR, after=1.5)
    http = in_turn(Verbatim(HALF * 2, then=then, pause=1), *[refuse] * refusals, WHOLE)
    assert await outcome(router_over(http)) == "Whole."


@on_virtual_time
async def test_a_suspension_does_not_use_up_the_patience_for_429():
    suspend(170, after=1)
    http = FakeHttp(lambda: error(429, "later", {"retry-after": "10"}) if now() < 200 else WHOLE)
    assert await outcome(router_over(http)) == "Whole."


@on_virtual_time
async def test_a_slow_stream_outlives_the_idle_timeout():
    http = in_turn(Verbatim([*sse(chunk(content="x")) * 20, *sse(chunk("stop"))], pause=239))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(limits, "CALL_SECONDS", 2 * HOUR)
        assert await outcome(router_over(http)) == "x" * 20
    assert len(http.times) == 1


@on_virtual_time
async def test_a_silence_is_retried_and_then_reported():
    http = in_turn(Verbatim(HALF, then="hang"))
    failure = await outcome(router_over(http))
    assert "sent nothing for 240 s (tried 5 times)" in str(failure)
    assert http.times[1] == approx(241, abs=1)


@on_virtual_time
async def test_keep_alives_do_not_hold_a_call_for_ever():
    http = in_turn(Verbatim(itertools.repeat(b": wait\n\n"), pause=10))
    failure = await outcome(router_over(http))
    assert (failure.code, now()) == ("model_timeout", approx(limits.CALL_SECONDS))


@on_virtual_time
async def test_a_fan_out_of_1000_finishes_on_a_server_that_takes_8_at_once():
    room = asyncio.Semaphore(8)

    async def answer():
        if room.locked():
            return error(429, "too many at once")
        async with room:
            await pass_time(1)
        return WHOLE

    router = router_over(http := FakeHttp(answer))
    assert set(await asyncio.gather(*(outcome(router) for _ in range(1000)))) == {"Whole."}
    assert len(http.times) < 1500


@on_virtual_time
async def test_a_fan_out_waits_out_a_limit_on_requests_in_a_period():
    window = {"end": 0.0, "left": 0}

    def answer():
        if now() >= window["end"]:
            window.update(end=now() + 60, left=40)
        window["left"] -= 1
        wait = {"retry-after": f"{window['end'] - now() + 0.001:.3f}"}
        return WHOLE if window["left"] >= 0 else error(429, "later", wait)

    router = router_over(http := FakeHttp(answer))
    assert await asyncio.gather(*(outcome(router) for _ in range(300))) == ["Whole."] * 300
    assert len(http.times) < 700


@on_virtual_time
async def test_a_fan_out_ends_when_the_provider_only_ever_says_429():
    router = router_over(http := in_turn(error(429, "later", {"retry-after": "60"})))
    failures = await asyncio.gather(*(outcome(router) for _ in range(200)))
    assert {failure.code for failure in failures} == {"rate_limited"}
    assert len(http.times) < 600 and now() < 400


async def test_a_wait_is_announced_during_a_compaction_too(monkeypatch):
    monkeypatch.setattr(limits, "FIRST_BACKOFF_SECONDS", 0)
    team = {"id": "t", "profiles": {"w": {"model": "gpt-test"}}}
    overflow = error(400, "too much", code="context_length_exceeded")
    script = [
        *(Answer("Hm. " * 99, calls=[(name, {})]) for name in "abc"),
        overflow,
        error(503, "busy"),
        "Summary.",
        "Done.",
    ]
    events = []
    with ModelServer(script) as server:
        async with router_for(server.base_url) as router:
            report = await mobpack.run_async(team, "Go", client=router, on_event=events.append)
    notices = [e["kind"]["delta"] for e in events if e["kind"]["type"] == "reply_restarted"]
    assert report.result == "Done."
    assert any("error 503" in notice for notice in notices)
