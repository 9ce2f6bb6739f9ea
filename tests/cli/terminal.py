"""`mobpack` on a real pseudo-terminal."""

import os
import pty
import re
import select
import subprocess
import termios
from contextlib import suppress

from tests.cli.commands import MOBPACK

CTRL_C = "\x03"
CTRL_D = "\x04"
EDITING = "<editing>"  # stands for the code with which a line editor begins to read keys
_ESCAPES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


class Terminal:
    """It is the command's controlling terminal, so Ctrl-C is a signal as it is for a user."""

    def __init__(self, *words, env=None):
        self._ours, theirs = pty.openpty()
        termios.tcsetwinsize(theirs, (40, 120))
        settings = {"TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1"}  # no cursor is reported here
        self.process = subprocess.Popen(
            ["setsid", "--ctty", "--wait", *MOBPACK, *map(str, words)],
            stdin=theirs,
            stdout=theirs,
            stderr=theirs,
            env=os.environ | settings | (env or {}),
        )
        os.close(theirs)
        self._raw = b""
        self._seen = 0

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self._ours)

    @property
    def screen(self):
        text = self._raw.decode(errors="replace").replace("\x1b[?2004h", EDITING)
        return _ESCAPES.sub("", text)

    def _read(self):
        assert select.select([self._ours], [], [], 30)[0], self.screen
        data = b""
        with suppress(OSError):  # the command has ended
            data = os.read(self._ours, 65_536)
        self._raw += data
        return data

    def expect(self, text):
        while (at := self.screen.find(text, self._seen)) == -1:
            assert self._read(), f"no {text!r} in: {self.screen}"
        self._seen = at + len(text)

    def type(self, keys, *, at=None):
        if at is not None:
            self.expect(at)
        os.write(self._ours, keys.encode())

    def status(self):
        while self._read():
            pass
        assert "Traceback" not in self.screen, self.screen
        return self.process.wait()
