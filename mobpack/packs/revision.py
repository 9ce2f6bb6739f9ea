"""The git commit that a source folder is at, for a signature to record."""

import os
import subprocess
from collections.abc import Iterable
from pathlib import Path
from unicodedata import normalize

from mobpack.packs.selection import SourceFile
from mobpack_runtime.limits.packs import GIT_SECONDS
from mobpack_signing.envelope import DIRTY
from mobpack_signing.errors import InputError


def revision_of(folder: Path, packed: Iterable[SourceFile], form: str) -> str:
    """It ends in `-dirty` if the folder has changes, or the pack a file that git does not track.

    `form` is the name of the file that defines the team. Raises InputError.
    """
    commit = _git(folder, "rev-parse", "--verify", "HEAD").strip()
    changes = _git(folder, "status", "--porcelain", "--untracked-files=no", "--", ".")
    tracked = _git(folder, "ls-files", "-z", "--recurse-submodules").split("\0")
    root = os.path.realpath(folder)
    origins = [file.origin for file in packed if isinstance(file.origin, str)]
    used = [form, *(os.path.relpath(origin, root).replace(os.sep, "/") for origin in origins)]
    untracked = {normalize("NFC", path) for path in used}
    untracked -= {normalize("NFC", path) for path in tracked}
    return commit + DIRTY if changes or untracked else commit


def _git(folder: Path, *arguments: str) -> str:
    # The folder's own configuration could otherwise name a program for git to ask.
    command = ["git", "--no-optional-locks", "-c", "core.fsmonitor=false", *arguments]
    try:
        done = subprocess.run(
            command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, timeout=GIT_SECONDS
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise InputError(
            f"recording a revision needs git, which did not run: {error}", code="no_revision"
        ) from None
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip().partition("\n")[0]
        raise InputError(
            f"{folder} has no git revision to record ({said}). Commit it first.", code="no_revision"
        )
    return os.fsdecode(done.stdout)
