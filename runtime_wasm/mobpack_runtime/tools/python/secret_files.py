"""Keeps a tool's secrets out of the files that a run stores and hands out."""

import re
from collections.abc import AsyncIterable, AsyncIterator, Mapping

from mobpack_runtime.agent.tools import ToolError
from mobpack_runtime.documents.media_types import is_text, media_type_of
from mobpack_runtime.limits.documents import HEAD_BYTES


class Masking:
    """For one file."""

    def __init__(self, path: str, marks: Mapping[str, str]) -> None:
        """`marks` has what stands for each spelling of a secret."""
        self.has_masked = False
        self._path = path
        self._marks = {text.encode(errors="replace"): mark for text, mark in marks.items()}
        longest_first = sorted(self._marks, key=len, reverse=True)
        self._pattern = re.compile(b"|".join(map(re.escape, longest_first)))
        self._longest = len(longest_first[0])
        self._is_text = True

    async def apply(self, pieces: AsyncIterable[bytes]) -> AsyncIterator[bytes]:
        """Raises ToolError for a secret in a binary file, which a mask would damage."""
        head = b""
        pending = b""
        async for piece in pieces:
            head = head or piece[:HEAD_BYTES]
            self._is_text &= b"\0" not in piece and is_text(media_type_of(self._path, head))
            # A secret that starts in the last bytes may go on in the next piece.
            masked, pending = self._mask(pending + piece, held_back=self._longest - 1)
            yield masked
        yield self._mask(pending, held_back=0)[0]

    def _mask(self, data: bytes, held_back: int) -> tuple[bytes, bytes]:
        """What is settled, and the rest."""
        settled = len(data) - held_back
        parts = []
        end = 0
        for found in self._pattern.finditer(data):
            if found.start() >= settled:
                break
            mark = self._marks[found[0]]
            if not self._is_text:
                raise ToolError(
                    f"{self._path} holds {mark}, which cannot be masked in a file of its kind, "
                    "so none of this call's files were kept; leave the secret out of it"
                )
            self.has_masked = True
            parts += [data[end : found.start()], mark.encode()]
            end = found.end()
        rest = max(end, settled)
        return b"".join([*parts, data[end:rest]]), data[rest:]
