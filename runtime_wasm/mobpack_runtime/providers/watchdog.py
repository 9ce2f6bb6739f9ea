"""The time limits of one request to a model."""

import asyncio

from mobpack_runtime.countdown import Countdown
from mobpack_runtime.limits import models as limits
from mobpack_runtime.providers.failures import Failure


class Watchdog:
    """Ends `scope` after a silence or a call that is too long. `failure` then says which."""

    def __init__(self, scope: asyncio.Timeout, idle_seconds: float) -> None:
        self._scope = scope
        self._idle_seconds = idle_seconds
        self._has_heard = False
        self._is_ending = False
        self.failure = Failure("the stream stopped before the reply was finished")
        self._silence = Countdown(idle_seconds, self._end_silence, on_slice=self._rewind)
        self._call = Countdown(limits.CALL_SECONDS, self._end_call)

    def close(self) -> None:
        self._silence.cancel()
        self._call.cancel()

    def hear(self) -> None:
        """Only sets a flag, since a timer for each chunk would cost more."""
        self._has_heard = True

    def linger(self) -> None:
        """Give the body a moment to end after its last event."""
        self._end(self.failure, after=limits.LINGER_SECONDS)

    def _rewind(self) -> None:
        if self._has_heard:
            self._has_heard = False
            self._silence.seconds_left = self._idle_seconds

    def _end_silence(self) -> None:
        self._end(Failure(f"the server sent nothing for {self._idle_seconds:g} s", "model_timeout"))

    def _end_call(self) -> None:
        too_long = f"no reply within {limits.CALL_SECONDS:g} s"
        self._end(Failure(too_long, "model_timeout", retry=False))

    def _end(self, failure: Failure, after: float = 0.0) -> None:
        if not self._is_ending:
            self._is_ending = True
            self.failure = failure
            self._scope.reschedule(asyncio.get_running_loop().time() + after)
