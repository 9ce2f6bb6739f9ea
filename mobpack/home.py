"""The user's folders: the platform's own, or all under MOBPACK_HOME."""

import os
from pathlib import Path
from typing import Literal


def user_folder(kind: Literal["config", "data", "cache"]) -> Path:
    """The folder is not created here, so that reading works in a read-only home."""
    if home := os.environ.get("MOBPACK_HOME"):
        return Path(home).expanduser().absolute() / kind
    import platformdirs

    return Path(getattr(platformdirs, f"user_{kind}_dir")("mobpack", appauthor=False))
