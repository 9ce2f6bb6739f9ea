"""Lines from a terminal, with editing and history. The mob goes on working meanwhile."""

import asyncio
import signal
import sys
from collections.abc import Sequence

from prompt_toolkit import PromptSession
from prompt_toolkit.history import DummyHistory, History, InMemoryHistory
from prompt_toolkit.output import create_output

from mobpack.cli.output import printable


class _CtrlCError(Exception):
    """In a task, KeyboardInterrupt would end the event loop."""


class EditedLines:
    """Methods raise EOFError at Ctrl-D."""

    def __init__(self, earlier: Sequence[str]) -> None:
        self._messages = _session(InMemoryHistory(earlier))
        self._answers = _session(DummyHistory())
        self._screen = asyncio.Lock()  # a prompt that was cancelled first restores the terminal

    async def message(self) -> str:
        """Empty after Ctrl-C."""
        try:
            return await self._read(self._messages, "> ")
        except _CtrlCError:
            return ""

    async def read(self, prompt: str) -> str:
        """Within a turn, where Ctrl-C means what it does when nothing is being read."""
        try:
            return await self._read(self._answers, prompt)
        except _CtrlCError:
            signal.raise_signal(signal.SIGINT)
        never: asyncio.Future[str] = asyncio.Future()  # the turn's end cancels this
        return await never

    async def _read(self, session: PromptSession[str], prompt: str) -> str:
        async with self._screen:
            return await session.prompt_async(
                printable(prompt), handle_sigint=False, set_exception_handler=False
            )


def _session(history: History) -> PromptSession[str]:
    return PromptSession(
        history=history, output=create_output(sys.stderr), interrupt_exception=_CtrlCError
    )
