"""Writing a pack's files to a folder, all or nothing."""

import os
import re
import shutil
from collections.abc import Iterable
from contextlib import ExitStack, closing
from pathlib import Path

from mobpack.packs.opening import Reference, open_pack_now
from mobpack.packs.signing import PackReport, check_is_not_folder, report_on
from mobpack.platform.atomic import TEMPORARY_SUFFIX, temporary_beside
from mobpack.platform.pack_reading import complete
from mobpack_runtime.pack import FileEntry, PackError, VerifiedPack
from mobpack_runtime.pack.archive import Write
from mobpack_signing.errors import InputError
from mobpack_signing.trust import TrustPolicy

_NOT_ON_WINDOWS = re.compile(
    r'[<>:"|?*]|[. ](/|$)|(^|/)(con|conin\$|conout\$|prn|aux|nul|(com|lpt)[\d¹²³]) *(\.|/|$)',
    re.IGNORECASE,
)


def unpack(
    pack: Reference, output: str | os.PathLike[str], trust: TrustPolicy | None = None
) -> PackReport:
    """Verify a pack and write its files to `output`, which must be new or empty.

    Raises RefusedError or InputError, and then has written nothing.
    """
    check_is_not_folder(pack)
    target = Path(os.path.realpath(output))
    if target.exists() and not (target.is_dir() and not any(target.iterdir())):
        remedy = "Choose another."
        if hidden := next(target.glob(f".*{TEMPORARY_SUFFIX}"), None):
            remedy = f"Delete {hidden}, which an unfinished command left, or choose another."
        raise InputError(f"{output} is not a new or empty folder. {remedy}", code="exists")
    with closing(open_pack_now(pack, trust)) as opened:
        if os.name == "nt":
            check_windows_names(opened.files)
        # An empty folder may be a mount point or a shell's own, so it is filled, not replaced.
        exists = target.exists()
        anchor = next(folder for folder in (target, *target.parents) if folder.exists())
        staging = temporary_beside(anchor / target.name)
        staging.mkdir()
        try:
            _extract(opened, staging)
            if exists:
                _move_children(staging, target)
            else:
                target.parent.mkdir(parents=True, exist_ok=True)
                staging.rename(target)
        finally:
            shutil.rmtree(staging, ignore_errors=True)
        return report_on(opened)


def check_windows_names(paths: Iterable[str]) -> None:
    """Windows would take these for a device, a stream or another file. Raises PackError."""
    for path in paths:
        if _NOT_ON_WINDOWS.search(path):
            raise PackError(f"Windows cannot have a file called {path!r}.", code="bad_path")


def _extract(pack: VerifiedPack, folder: Path) -> None:
    with ExitStack() as current:

        def create(entry: FileEntry) -> Write:
            current.close()
            path = folder / entry.path
            path.parent.mkdir(parents=True, exist_ok=True)
            mode = 0o777 if entry.exec else 0o666
            return current.enter_context(
                open(path, "xb", opener=lambda name, flags: os.open(name, flags, mode))
            ).write

        complete(pack.check_all(create))


def _move_children(source: Path, target: Path) -> None:
    with ExitStack() as undo:
        for child in list(source.iterdir()):
            undo.callback(child.rename(target / child.name).rename, child)
        undo.pop_all()
