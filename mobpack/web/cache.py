"""What one build leaves for the next, keyed by content."""

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TypeVar

from mobpack.platform.atomic import atomic_file
from mobpack.platform.folder_use import FolderUse
from mobpack.platform.home import user_folder

Files = dict[str, bytes]
T = TypeVar("T")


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
    return cached_all(kind, {key: None}, lambda _: [make()])[0]


def cached_all(
    kind: str, inputs: Mapping[str, T], make: Callable[[list[T]], Sequence[bytes]]
) -> list[bytes]:
    """The same for each of `inputs`, by key. One call of `make` gets all that are missing."""
    folder = cache_folder(kind)
    found = {key: (folder / key).read_bytes() for key in inputs if (folder / key).exists()}
    if missing := [key for key in inputs if key not in found]:
        made = make([inputs[key] for key in missing])
        for key, data in zip(missing, made, strict=True):
            found[key] = data
            _keep(folder / key, data)
    return [found[key] for key in inputs]


def _keep(path: Path, data: bytes) -> None:
    try:
        with atomic_file(path, sync=False) as file:
            file.write(data)
    except PermissionError:  # Windows replaces no file that another build is reading
        if not path.exists():
            raise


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
