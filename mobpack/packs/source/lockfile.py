"""`mobpack.lock`: the versions and hashes that a folder's dependencies were resolved to."""

from collections.abc import Sequence
from pathlib import Path

import msgspec

from mobpack.packs.source.folder import FolderFiles
from mobpack.platform.atomic import write_atomically
from mobpack_runtime.limits.definitions import MAX_DEFINITION_BYTES
from mobpack_runtime.team.definition.diagnostics import Report
from mobpack_runtime.team.definition.documents import convert, read_document
from mobpack_runtime.team.definition.extension import LockedPackage
from mobpack_runtime.team.definition.types import Part, Positive

LOCK_FILE = "mobpack.lock"
FORMAT_VERSION = 1
_HEADER = "# Written by mobpack. Keep it in version control; `mobpack lock --upgrade` renews it.\n"


class Lock(Part, frozen=True, forbid_unknown_fields=True):
    format_version: Positive
    dependencies: tuple[str, ...] = ()  # sorted, as they were written when this was resolved
    packages: tuple[LockedPackage, ...] = ()


def read_lock(files: FolderFiles, report: Report) -> Lock | None:
    if not files.find(LOCK_FILE, (LOCK_FILE,), MAX_DEFINITION_BYTES, optional=True):
        return None
    files.load(LOCK_FILE)
    if (table := read_document(LOCK_FILE, files.contents[LOCK_FILE], report)) is None:
        return None
    if isinstance(version := table.get("format_version"), int) and version > FORMAT_VERSION:
        newer = f"is {version}, and this mobpack reads up to {FORMAT_VERSION}; upgrade mobpack"
        report.error("newer_format", (LOCK_FILE, "format_version"), newer)
        return None
    return convert(table, Lock, (LOCK_FILE,), report)


def write_lock(folder: Path, needed: Sequence[str], packages: Sequence[LockedPackage]) -> None:
    import tomli_w

    lock = Lock(FORMAT_VERSION, tuple(sorted(needed)), tuple(packages))
    text = _HEADER + tomli_w.dumps(msgspec.to_builtins(lock))
    write_atomically(folder / LOCK_FILE, text.encode())
