"""The one place that says which paths and names a pack may hold."""

import re
from collections.abc import Collection, Iterable

from mobpack_runtime.limits import packs as limits
from mobpack_runtime.pack.errors import PackError, too_large

MEERKAT_SIGNATURE = "signature.toml"
SEARCH_FOLDER = ".mobpack-search/"  # the build writes it; older readers refuse more in `.mobpack/`

# Each rule searches all paths at once, written as "\0/one/path/\0/another/\0". A search for each
# path would make a large pack slow to open.
_RULES = [
    ("[\x01-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]", "has a control character"),
    ("[\ud800-\udfff]", "is not valid UTF-8"),
    (r"\\", "has a backslash"),
    (r"/\.{0,2}/", "is absolute, or has an empty, `.` or `..` part"),
    (r":(?<=/[A-Za-z]:)", "has a part that starts with a drive letter"),
    (r"\0/(?i:\.mobpack|signature\.toml)/", "is reserved for the pack's index and signatures"),
]


def _bad_path(path: str, reason: str, what: str = "path") -> PackError:
    return PackError(f"the {what} {path[:300]!r} {reason}. Rename it.", code="bad_path")


def check_spelling(paths: Collection[str], what: str = "path") -> None:
    """Check each path by itself. Raises PackError."""
    text = "\0/" + "/\0/".join(paths) + "/\0" if paths else "\0"
    if text.count("\0") != len(paths) + 1:
        raise _bad_path(next(p for p in paths if "\0" in p), "has a control character", what)
    for pattern, reason in _RULES:
        if found := re.search(pattern, text):
            start = text.rindex("\0", 0, found.start() + 1)
            raise _bad_path(text[start + 2 : text.index("\0", start + 1) - 1], reason, what)
    # Shorter paths cannot break a limit, even at four bytes a character.
    for path in [path for path in paths if len(path) * 4 > limits.MAX_SEGMENT_BYTES]:
        parts = path.encode().split(b"/")
        if len(path.encode()) > limits.MAX_PATH_BYTES:
            raise _bad_path(path, f"is longer than {limits.MAX_PATH_BYTES} bytes", what)
        if max(map(len, parts)) > limits.MAX_SEGMENT_BYTES:
            raise _bad_path(path, f"has a part longer than {limits.MAX_SEGMENT_BYTES} bytes", what)
        if len(parts) > limits.MAX_PATH_DEPTH:
            raise _bad_path(path, f"is more than {limits.MAX_PATH_DEPTH} levels deep", what)


def check_paths(paths: Collection[str]) -> None:
    """Check that the files can lie side by side on any file system. Raises PackError."""
    if len(paths) > limits.MAX_FILES:
        raise too_large("the number of files", limits.MAX_FILES)
    check_spelling(paths)
    names = [*paths, *sorted(_folders(paths))]
    folded = _fold("\0".join(names)).split("\0")
    if len(set(folded)) >= len(names):
        return
    seen: dict[str, str] = {}
    for name, key in zip(names, folded, strict=True):
        if seen.get(key) == name:
            raise _bad_path(name, "occurs twice")
        if key in seen:
            raise _bad_path(name, f"differs from {seen[key]!r} only by case or Unicode form")
        seen[key] = name


def _folders(paths: Iterable[str]) -> set[str]:
    folders: set[str] = set()
    while paths := {path.rpartition("/")[0] for path in paths} - folders - {""}:
        folders |= paths
        if len(folders) > limits.MAX_FILES:
            raise too_large("the number of folders", limits.MAX_FILES)
    return folders


def _fold(text: str) -> str:
    if text.isascii():
        return text.lower()
    from unicodedata import normalize

    return normalize("NFD", normalize("NFD", text).casefold())


def check_identity(name: str, version: str) -> None:
    """People make file names of these, so neither may lead out of a folder. Raises PackError."""
    for what, text in (("pack name", name), ("pack version", version)):
        if not text.strip() or len(text) > limits.MAX_NAME_CHARS:
            raise _bad_path(text, f"must have 1 to {limits.MAX_NAME_CHARS} characters", what)
        check_spelling([text], what)
