"""Server-sent events: bytes in, each event's data out.

Lines are cut as bytes, and UTF-8 never uses a line break inside a character, so a character that
is split across chunks is whole again before anything decodes it.
"""

from mobpack_runtime.errors import ModelError
from mobpack_runtime.limits.models import MAX_EVENT_BYTES

Event = tuple[bool, bytes]  # whether the stream calls it an error, and its data


class SseDecoder:
    __slots__ = ("_after_cr", "_data", "_is_error", "_line", "_size")

    def __init__(self) -> None:
        self._line = bytearray()
        self._after_cr = False
        self._data: list[bytes] = []
        self._size = 0
        self._is_error = False

    def feed(self, chunk: bytes) -> list[Event]:
        """The events that this chunk completes. Raises ModelError if one is too large."""
        if self._after_cr and chunk:
            self._after_cr = False
            chunk = chunk.removeprefix(b"\n")
        if b"\r" in chunk:
            self._after_cr = chunk.endswith(b"\r")
            chunk = chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        lines = chunk.split(b"\n")
        rest = lines.pop()
        if lines and self._line:
            lines[0] = bytes(self._line) + lines[0]
            self._line.clear()
        self._line += rest

        events = []
        data = self._data
        for line in lines:
            if line.startswith(b"data: "):
                data.append(line[6:])
                self._size += len(line)
            elif line:
                self._field(line)
            else:
                if data:
                    events.append((self._is_error, b"\n".join(data)))
                    data.clear()
                self._size = 0
                self._is_error = False
        if self._size + len(self._line) > MAX_EVENT_BYTES:
            raise ModelError(
                f"an event in the reply is over {MAX_EVENT_BYTES >> 20} MiB", code="reply_too_large"
            )
        return events

    def close(self) -> list[Event]:
        """The last event, where the server left out the blank line after it."""
        self._after_cr = False
        return self.feed(b"\n\n")

    def _field(self, line: bytes) -> None:
        name, _, value = line.removeprefix(b"\xef\xbb\xbf").partition(b":")
        value = value.removeprefix(b" ")
        if name == b"event":
            self._is_error = value == b"error"
        elif name in (b"data", b"error"):  # older llama.cpp builds have a field named `error`
            self._is_error |= name == b"error"
            self._data.append(value)
            self._size += len(line)
