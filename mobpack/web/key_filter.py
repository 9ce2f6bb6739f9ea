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
_STOPPED = b'\n\ndata: {"error":{"code":400,"message":"the reply repeats the key"}}\n\n'


class KeyFilter:
    """For one answer. No key holds a line break, so a whole line is safe to pass on."""

    def __init__(self, key: str, base_url: str) -> None:
        self._secrets = secrets_of(key, base_url)
        length = min(max(len(key) // 2, SHORTEST_KEY), _LONGEST_TELLTALE)
        self._telltale = key[:length] if len(key) >= SHORTEST_KEY else ""
        self._line = bytearray()  # as yet unfinished
        self._reply_tail = ""
        self.is_error = False  # an error loses even a secret that may be an ordinary word
        self.has_stopped = False

    def hide(self, text: str) -> str:
        for secret in self._secrets:
            if self.is_error or len(secret) >= SHORTEST_KEY:
                text = hide(text, secret)
        return text

    def feed(self, chunk: bytes) -> bytes:
        """The lines that `chunk` completes. Raises NetworkError for an endless one."""
        end = max(chunk.rfind(b"\n"), chunk.rfind(b"\r")) + 1
        self._line += chunk[:end]
        lines = self.flush() if end else b""
        self._line += chunk[end:]
        if len(self._line) > MAX_EVENT_BYTES:
            raise NetworkError(f"a line of the answer is over {MAX_EVENT_BYTES >> 20} MiB")
        return lines

    def flush(self) -> bytes:
        """What is held back, or an error event if the reply has begun to spell out the key."""
        if self.has_stopped:
            return b""
        text = self._line.decode(errors="surrogateescape")
        self._line.clear()
        self.is_error = self.is_error or _ERROR.search(text) is not None
        text = self.hide(text)
        recent = self._reply_tail + "".join(_PIECE.findall(text))
        self._reply_tail = recent[-_LONGEST_TELLTALE:]
        if self._telltale and self._telltale in recent:
            self.has_stopped = True
            return _STOPPED
        return text.encode(errors="surrogateescape")
