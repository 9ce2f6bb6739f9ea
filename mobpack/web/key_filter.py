"""Keeps a provider's key out of the answers that the proxy passes to a page."""

import re

from mobpack_runtime.limits.models import MAX_EVENT_BYTES
from mobpack_runtime.ports import NetworkError
from mobpack_runtime.providers.keys import SHORTEST_KEY, hide, secrets_of

# The fields in which the APIs stream a reply, piece by piece.
_PIECE = re.compile(
    r'"(?:content|text|delta|thinking|reasoning|reasoning_content|refusal|arguments|partial_json)"'
    r':\s*"((?:[^"\\]|\\.)*+)"'
)
_ERROR = re.compile(r'"error":\s*[{"]|"type":\s*"error"|^(event: ?error|error:)', re.MULTILINE)
_LONGEST_TELLTALE = 20  # longer than the prefix that all of a vendor's keys share
_SHORTEST_HINT = 4  # fewer characters, such as "sk-", end many words and tell nothing
_STOPPED = b'\n\ndata: {"error":{"code":400,"message":"the reply repeats the key"}}\n\n'


class KeyFilter:
    """For one answer. No key holds a line break, so a whole line is safe to pass on."""

    def __init__(self, key: str, base_url: str) -> None:
        self._secrets = secrets_of(key, base_url)
        length = min(max(len(key) // 2, SHORTEST_KEY), _LONGEST_TELLTALE)
        self._telltale = key[:length] if len(key) >= SHORTEST_KEY else ""
        self._hints = tuple(key[:end] for end in range(_SHORTEST_HINT, len(self._telltale)))
        self._line = bytearray()  # as yet unfinished
        self._held = bytearray()  # whole lines, in which the reply may have begun the key
        self._reply_tail = ""
        self.is_error = False  # an error loses even a secret that may be an ordinary word
        self.has_stopped = False

    def hide(self, text: str) -> str:
        for secret in self._secrets:
            if self.is_error or len(secret) >= SHORTEST_KEY:
                text = hide(text, secret)
        return text

    def feed(self, chunk: bytes) -> bytes:
        """The lines that may pass by now. Raises NetworkError if too much must wait."""
        end = max(chunk.rfind(b"\n"), chunk.rfind(b"\r")) + 1
        self._line += chunk[:end]
        if end:
            self._check_lines()
        is_suspect = self._reply_tail.endswith(self._hints) and not self.has_stopped
        lines = b"" if is_suspect else self._release()
        self._line += chunk[end:]
        if len(self._line) + len(self._held) > MAX_EVENT_BYTES:
            raise NetworkError(f"a line of the answer is over {MAX_EVENT_BYTES >> 20} MiB")
        return lines

    def flush(self) -> bytes:
        """What is held back, or an error event if the reply has begun to spell out the key."""
        self._check_lines()
        return self._release()

    def _release(self) -> bytes:
        lines = bytes(self._held)
        self._held.clear()
        return lines

    def _check_lines(self) -> None:
        if self.has_stopped:
            return
        text = self._line.decode(errors="surrogateescape")
        self._line.clear()
        self.is_error = self.is_error or _ERROR.search(text) is not None
        text = self.hide(text)
        recent = self._reply_tail + "".join(_PIECE.findall(text))
        self._reply_tail = recent[-_LONGEST_TELLTALE:]
        if self._telltale and self._telltale in recent:
            self.has_stopped = True
            self._held = bytearray(_STOPPED)
        else:
            self._held += text.encode(errors="surrogateescape")
