"""Digests of what a run's files hold, which leave out when a document or archive was written."""

import gzip
import zlib
from collections.abc import Collection
from hashlib import sha256
from io import BytesIO
from zipfile import BadZipFile, ZipFile

from mobpack_runtime.documents import extract, media_types
from mobpack_runtime.errors import InputError
from mobpack_runtime.files import RunFile
from mobpack_runtime.limits.documents import HEAD_BYTES
from mobpack_runtime.limits.evals import MAX_COMPARED_BYTES, MAX_COMPARED_DEPTH
from mobpack_runtime.mob.runtime import Runtime
from mobpack_runtime.runs.reports import RunReport

OF_CONTENT = "content:"  # before a digest that is not of the file's bytes
ANY_CONTENT = ""

_DOCUMENTS = (media_types.PDF, media_types.WORD, media_types.EXCEL)
_ZIPS = (media_types.ZIP, "application/vnd.oasis.", "application/vnd.openxmlformats-")
_GZIP = "application/gzip"
_DATED_PARTS = ("docProps/core.xml", "meta.xml")  # of Office's and OpenDocument's files


def is_dated(media_type: str) -> bool:
    return media_type.startswith((*_DOCUMENTS, *_ZIPS, _GZIP))


def digest_unread(file: RunFile) -> str:
    """What can be expected of a file whose bytes are not at hand."""
    return ANY_CONTENT if is_dated(file.media_type) else file.sha256


async def content_digests(
    runtime: Runtime, report: RunReport, names: Collection[str] | None = None
) -> dict[str, str]:
    """By name, for the dated files among `names`, or among all. Raises MobpackError."""
    files = [
        file
        for file in report.files
        if is_dated(file.media_type)
        and file.size <= MAX_COMPARED_BYTES
        and (names is None or file.name in names)
    ]
    if not files:
        return {}
    outputs = await runtime.runs.open_files(report.run_id)
    digests = {}
    for file in files:
        data = b"".join([chunk async for chunk in outputs.read(file.name)])
        digest = _Reader().digest(file.name, data, depth=0)
        digests[file.name] = digest and OF_CONTENT + digest
    return digests


class _Reader:
    """For one file, so that the archives inside it share one limit."""

    def __init__(self) -> None:
        self._room = MAX_COMPARED_BYTES

    def digest(self, name: str, data: bytes, depth: int) -> str:
        """`ANY_CONTENT` where the content cannot be told from the date."""
        media_type = media_types.media_type_of(name, data[:HEAD_BYTES])
        if not is_dated(media_type):
            return sha256(data).hexdigest()
        if depth > MAX_COMPARED_DEPTH:
            return ANY_CONTENT
        if media_type in _DOCUMENTS:
            try:
                text = extract(name, BytesIO(data), max_chars=self._room).text
                return sha256(text.encode(errors="replace")).hexdigest()
            except InputError:
                if media_type == media_types.PDF:
                    return ANY_CONTENT
        try:
            if media_type == _GZIP:
                return self._of_gzip(name.removesuffix(".gz"), data, depth)
            return self._of_zip(data, depth)
        except (BadZipFile, OSError, EOFError, RuntimeError, ValueError, zlib.error):
            return ANY_CONTENT

    def _of_gzip(self, inner_name: str, data: bytes, depth: int) -> str:
        if inner_name.endswith((".tar", ".tgz")):  # which dates each file in it
            return ANY_CONTENT
        with gzip.open(BytesIO(data)) as file:
            return self.digest(inner_name, self._counted(file.read(self._room + 1)), depth + 1)

    def _of_zip(self, data: bytes, depth: int) -> str:
        whole = sha256()
        with ZipFile(BytesIO(data)) as archive:
            is_document = not {"[Content_Types].xml", "mimetype"}.isdisjoint(archive.namelist())
            for name in sorted(archive.namelist()):
                if is_document and name in _DATED_PARTS:
                    continue
                with archive.open(name) as file:
                    part = self._counted(file.read(self._room + 1))
                whole.update(f"{name!a} {self.digest(name, part, depth + 1)}\n".encode())
        return whole.hexdigest()

    def _counted(self, part: bytes) -> bytes:
        self._room -= len(part)
        if self._room < 0:
            self._room = 0
            raise ValueError("it holds too much to compare")
        return part
