"""The user's folders: the platform's own, or all under MOBPACK_HOME."""

import errno
import os
from pathlib import Path
from typing import Literal


def user_folder(kind: Literal["config", "data", "cache"]) -> Path:
    """The folder is not created here, so that reading works in a read-only home."""
    if home := os.environ.get("MOBPACK_HOME"):
        return Path(home).expanduser().absolute() / kind
    import platformdirs

    return Path(getattr(platformdirs, f"user_{kind}_dir")("mobpack", appauthor=False))


def is_denied_user_folder(error: BaseException | None) -> bool:
    """Whether this is a refusal to write in one of the user's folders, or to create it."""
    if not isinstance(error, OSError) or error.errno not in (errno.EACCES, errno.EROFS):
        return False
    path = Path(str(error.filename))
    folders = user_folder("config"), user_folder("data"), user_folder("cache")
    return any(path.is_relative_to(each) or path in each.parents for each in folders)
