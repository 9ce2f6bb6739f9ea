"""Names that are safe in a folder on any system, and that differ there."""

import re
from collections import Counter
from collections.abc import Iterable
from unicodedata import category, normalize

from mobpack_runtime.errors import InputError
from mobpack_runtime.files import OUT
from mobpack_runtime.limits.files import MAX_NAME_BYTES
from mobpack_runtime.pack import PackError
from mobpack_runtime.pack.paths import check_spelling

_NOT_ON_WINDOWS = re.compile(r'[<>:"|?*]')
_DEVICE = re.compile(r"(con|prn|aux|nul|conin\$|conout\$|(com|lpt)[0-9¹²³]) *(\.|$)", re.IGNORECASE)
_UNPRINTABLE = ("Cc", "Cs", "Zl", "Zp")
_REORDERING = re.compile("[\u202a-\u202e\u2066-\u2069]")
_MAX_SUFFIX_CHARS = 16


def folded(name: str) -> str:
    """Equal for two names that some file system takes for the same."""
    return normalize("NFD", normalize("NFD", name).casefold())


def _stem_and_suffix(name: str) -> tuple[str, str]:
    stem, dot, suffix = name.rpartition(".")
    return (stem, dot + suffix) if stem and len(suffix) <= _MAX_SUFFIX_CHARS else (name, "")


def safe_name(given: str) -> str:
    """The last part of `given`, as near as every system allows."""
    last = re.split(r"[/\\]", given)[-1]
    name = "".join("_" if category(char) in _UNPRINTABLE else char for char in last)
    name = _NOT_ON_WINDOWS.sub("_", _REORDERING.sub("_", normalize("NFC", name)))
    stem, suffix = _stem_and_suffix(name.strip(" ").rstrip(". "))
    room = MAX_NAME_BYTES - len(suffix.encode())
    name = (stem.encode()[:room].decode(errors="ignore") + suffix).rstrip(". ") or "file"
    return "_" + name if _DEVICE.match(name) else name


class UniqueNames:
    """Numbers a name that is taken, as in `notes-2.txt`."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = set(map(folded, taken))
        self._tries: Counter[str] = Counter()

    def claim(self, wanted: str) -> str:
        stem, suffix = _stem_and_suffix(wanted)
        name = wanted
        while folded(name) in self._taken:
            self._tries[folded(wanted)] += 1
            name = f"{stem}-{self._tries[folded(wanted)] + 1}{suffix}"
        self._taken.add(folded(name))
        return name


def check_output_path(path: str) -> None:
    """Raises InputError."""
    if not path.startswith(OUT):
        raise InputError(
            f"{path[:300]!r} is not in out/, the only folder that can be written",
            code="bad_file_name",
        )
    try:
        check_spelling([path], "file")
    except PackError as error:
        raise InputError(str(error), code="bad_file_name") from None
