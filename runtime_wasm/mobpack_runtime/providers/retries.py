"""Whether a failed call is tried again, and when."""

import asyncio
import os

from mobpack_runtime.countdown import Countdown
from mobpack_runtime.limits import models as limits
from mobpack_runtime.providers.failures import Failure

# A web server that is no model server answers these, and waiting does not change it.
_NOT_SUPPORTED = (501, 505)


class ServerHistory:
    """What all the calls to one server have learnt of it."""

    def __init__(self) -> None:
        self.has_answered = False
        self.successes = 0
        self._throttled_seconds = 0.0  # waited on 429s since a call last got through
        self._last_throttle = 0.0
        self._waits_end = 0.0

    def note_success(self) -> None:
        self.successes += 1
        self._throttled_seconds = 0.0

    def note_throttle(self, wait: float) -> bool:
        """Whether there is still hope, which ends when the server has long refused everyone."""
        now = asyncio.get_running_loop().time()
        if now - self._last_throttle > limits.THROTTLED_SECONDS:
            self._throttled_seconds = 0.0
        else:  # only the waits count, so that a suspension does not
            self._throttled_seconds += max(min(now, self._waits_end) - self._last_throttle, 0.0)
        self._last_throttle = now
        self._waits_end = max(self._waits_end, now + wait)
        return self._throttled_seconds < limits.THROTTLED_SECONDS


class Retries:
    """The failures of one call. Close it when the call ends."""

    def __init__(self, server: ServerHistory) -> None:
        self._server = server
        self._failures = 0
        self._faults = 0  # those failures that are no outage
        self._throttles = 0
        self._successes_seen = server.successes
        self._patience: Countdown | None = None  # from the first failure
        self._is_patient = True

    def close(self) -> None:
        if self._patience is not None:
            self._patience.cancel()

    def is_outage(self, failure: Failure) -> bool:
        """Whether the right server is in trouble, as against a wrong address or a bad reply."""
        if failure.code in ("network_error", "model_timeout"):
            return failure.is_outage or self._server.has_answered
        return failure.status >= 500 and failure.status not in _NOT_SUPPORTED

    def wait_after(self, failure: Failure) -> float | None:
        """Seconds until the next attempt, or None for no more."""
        if not failure.retry:
            return None
        if failure.code == "rate_limited":
            return self._after_throttle(failure)
        if self._patience is None:
            self._patience = Countdown(limits.OUTAGE_SECONDS, self._lose_patience)
        seconds_left = self._patience.seconds_left
        self._failures += 1
        if not self.is_outage(failure):
            self._faults += 1
            is_late = limits.OUTAGE_SECONDS - seconds_left > limits.FIRST_CONTACT_SECONDS
            if self._faults > limits.RETRIES or (is_late and failure.code == "network_error"):
                return None
        elif self._is_patient:
            if failure.wait is None:
                return min(_backoff(self._failures), seconds_left)
            # A server that always asks for no wait must not be hammered for minutes.
            wait = max(failure.wait, min(_backoff(self._failures), seconds_left))
            return wait if wait <= seconds_left else None
        elif self._failures > limits.RETRIES:  # a silence can use up the minutes by itself
            return None
        return _delay(failure, self._failures)

    def _lose_patience(self) -> None:
        self._is_patient = False

    def _after_throttle(self, failure: Failure) -> float | None:
        if self._server.successes > self._successes_seen:
            self._successes_seen = self._server.successes
            self._throttles = 0
        self._throttles += 1
        wait = _delay(failure, self._throttles)
        has_hope = self._server.note_throttle(wait or 0.0)
        return wait if has_hope and self._throttles <= limits.THROTTLED_RETRIES else None


def _delay(failure: Failure, count: int) -> float | None:
    if failure.wait is None:
        return _backoff(count)
    return failure.wait if failure.wait <= limits.MAX_RETRY_AFTER_SECONDS else None


def _backoff(count: int) -> float:
    seconds = min(limits.FIRST_BACKOFF_SECONDS * 2.0 ** (count - 1), limits.MAX_BACKOFF_SECONDS)
    jitter = os.urandom(1)[0] / 1024  # up to a quarter
    return seconds * (1 - jitter)
