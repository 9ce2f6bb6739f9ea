"""What one build leaves for the next, keyed by content."""

import hashlib
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

from mobpack.platform.folder_use import FolderUse
from mobpack.platform.home import user_folder

Files = dict[str, bytes]


@contextmanager
def using_cache() -> Iterator[None]:
    """Nothing in the cache is trimmed meanwhile."""
    with closing(FolderUse.creating(user_folder("cache") / "web")):
        yield


def cache_folder(name: str) -> Path:
    folder = user_folder("cache") / "web" / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def content_key(*parts: bytes | str | Mapping[str, bytes]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, Mapping):
            part = content_key(*[item for entry in sorted(part.items()) for item in entry])
        data = part.encode() if isinstance(part, str) else part
        digest.update(len(data).to_bytes(8))
        digest.update(data)
    return digest.hexdigest()[:20]


def cached(kind: str, key: str, make: Callable[[], bytes]) -> bytes:
    """Builds at the same moment may both call `make`, but neither sees half a file."""
    path = cache_folder(kind) / key
    if path.exists():
        return path.read_bytes()
    data = make()
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        (Path(scratch) / key).write_bytes(data)
        (Path(scratch) / key).replace(path)
    return data


def read_folder(folder: Path) -> Files:
    """The files of a folder by relative path, without hidden ones and bytecode caches."""
    paths = {path.relative_to(folder): path for path in sorted(folder.rglob("*"))}
    return {
        name.as_posix(): path.read_bytes()
        for name, path in paths.items()
        if path.is_file() and not any(part.startswith((".", "__pycache__")) for part in name.parts)
    }


def write_folder(folder: Path, files: Mapping[str, bytes]) -> None:
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
