"""Remote packs, kept in a cache under the SHA-256 of their bytes.

A pin is the pack's digest, the SHA-256 of its file, or that of its OCI manifest. A pin that was
met before is answered from the cache with no request. Trust is checked every time. Of a new
version of a pack that came from the same host before, only what differs is downloaded.
"""

import os
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from functools import partial
from hashlib import file_digest, sha256
from pathlib import Path
from typing import Generic
from urllib.parse import urlsplit

from msgspec import Struct, structs

from mobpack.packs.registry.patching import FetchRange, Remote, patch
from mobpack.packs.registry.references import OciName, Url, parse_reference
from mobpack.platform.atomic import replace, temporary_beside, write_atomically
from mobpack.platform.home import user_folder
from mobpack.platform.pack_reading import (
    FileSource,
    Opener,
    Pack,
    complete,
    open_source,
)
from mobpack_runtime.limits.packs import MAX_DOWNLOAD_BYTES
from mobpack_runtime.pack.archive import check_expansion
from mobpack_runtime.pack.errors import PackError, damaged, too_large
from mobpack_runtime.pack.verifier import check_magic
from mobpack_runtime.ports import NetworkError
from mobpack_signing.errors import InputError, RefusedError

_PATCH_FROM_BYTES = 256 << 10


class _Fetched(Struct, frozen=True):
    file_sha256: str
    is_new: bool  # to the cache
    manifest_sha256: str | None = None


def _cache() -> Path:
    return user_folder("cache") / "downloads" / "v1"


def _cached(file_sha256: str) -> Path:
    return _cache() / f"{file_sha256}.mobpack"


def _last_from(reference: Url | OciName, name: str | None) -> Path:
    """The file that names the last download of this pack from this host; a pattern for any pack."""
    host = reference.registry if isinstance(reference, OciName) else urlsplit(reference.url).netloc
    of_pack = "*" if name is None else sha256(name.encode()).hexdigest()[:16]
    return _cache() / f"{sha256(host.encode()).hexdigest()[:16]}-{of_pack}.last"


def open_remote(
    text: str, opener: Opener[Pack], *, refresh: bool = False, earlier: Path | None = None
) -> Pack:
    """With `refresh`, the server is always asked. `earlier` may hold another version of the pack.

    Raises InputError, RefusedError or NetworkError.
    """
    reference = parse_reference(text)
    pin_file = _cache() / f"{reference.pin}.pin"
    stale: RefusedError | None = None
    if reference.pin and not refresh and pin_file.exists():
        file_sha256, _, digest = pin_file.read_text("utf-8").partition(" ")
        try:
            return _open_cached(reference, file_sha256, opener, digest)
        except FileNotFoundError:
            pass
        except RefusedError as error:
            stale = error  # it may have been signed again at its origin
    try:
        fetched = _fetch(reference, refresh, _Patcher(reference, opener, earlier).fetch)
    except NetworkError as error:
        raise stale or error from None
    try:
        pin_is_met = reference.pin in (fetched.file_sha256, fetched.manifest_sha256)
        digest_wanted = None if pin_is_met else reference.pin
        pack = _open_cached(reference, fetched.file_sha256, opener, digest_wanted)
    except RefusedError as error:
        if fetched.is_new or error.code == "altered":
            _cached(fetched.file_sha256).unlink(missing_ok=True)
        raise
    if reference.pin:
        write_atomically(pin_file, f"{fetched.file_sha256} {pack.digest}".encode())
    if pack.format == "mobpack" and pack.source.size >= _PATCH_FROM_BYTES:
        write_atomically(_last_from(reference, pack.name), fetched.file_sha256.encode())
    return pack


def _open_cached(
    reference: Url | OciName, file_sha256: str, opener: Opener[Pack], digest: str | None
) -> Pack:
    pack = open_source(FileSource.open(_cached(file_sha256)), reference, opener)
    if digest not in (None, pack.digest):
        pack.close()
        raise RefusedError(
            f"{reference} is not what it is pinned to. The pin is {reference.pin}, and this "
            f"pack's digest is {pack.digest}. If you expected a change, update the pin.",
            code="pin_mismatch",
        )
    return pack


def _fetch(
    reference: Url | OciName,
    refresh: bool,
    patched: Callable[[FetchRange, str | None], _Fetched | None],
) -> _Fetched:
    if isinstance(reference, Url):
        from mobpack.packs.registry.https import download, download_range

        fetched = patched(partial(download_range, reference), None)
        return fetched or _store(reference, download(reference), expected=None)
    from mobpack.packs.registry.oci import Repository

    with closing(Repository(reference)) as repository:
        manifest_sha256, layer = repository.find_pack()
        file_sha256 = layer.digest.removeprefix("sha256:")
        fetched = _Fetched(file_sha256, is_new=False)
        if refresh or not _cached(file_sha256).exists():
            fetched = patched(partial(repository.download_range, layer), file_sha256) or _store(
                reference, repository.download(layer), expected=file_sha256
            )
    return structs.replace(fetched, manifest_sha256=manifest_sha256)


class _Patcher(Generic[Pack]):
    def __init__(self, reference: Url | OciName, opener: Opener[Pack], given: Path | None) -> None:
        self._reference = reference
        self._opener: Opener[Pack] = opener
        self._given = given if given and given.is_file() else None

    def fetch(self, fetch_range: FetchRange, expected: str | None) -> _Fetched | None:
        """None if the pack must be downloaded whole, which also shows what is wrong, if anything.

        Raises RefusedError for a pack that is not trusted.
        """
        is_given = self._given and self._given.stat().st_size >= _PATCH_FROM_BYTES
        if not is_given and not any(_cache().glob(_last_from(self._reference, None).name)):
            return None
        _cache().mkdir(parents=True, exist_ok=True)
        temporary = temporary_beside(_cache() / "download")
        try:
            is_assembled = False
            with suppress(RefusedError):  # which may be the earlier pack's fault
                is_assembled = self._assemble(fetch_range, temporary)
            if not is_assembled:
                return None
            with temporary.open("rb") as file:
                name = file_digest(file, "sha256").hexdigest()
            is_right = name == expected if expected else self._verifies(temporary, name)
            return _admit(temporary, name) if is_right else None
        except (NetworkError, InputError, PackError, FileNotFoundError):
            return None
        finally:
            temporary.unlink(missing_ok=True)

    def _assemble(self, fetch_range: FetchRange, path: Path) -> bool:
        remote = Remote(fetch_range)
        last = _last_from(self._reference, remote.name())
        cached = _cached(last.read_text("ascii", "replace")) if last.exists() else None
        earlier = cached if cached and cached.exists() else self._given
        if earlier is None:
            return False
        with closing(FileSource.open(earlier)) as source, path.open("xb") as out:
            is_done = patch(remote, source, out)
            out.flush()
            os.fsync(out.fileno())
        return is_done

    def _verifies(self, path: Path, file_sha256: str) -> bool:
        with closing(open_source(FileSource.open(path), self._reference, self._opener)) as pack:
            if not pack.signers:
                check_expansion(pack.source.size, pack.archive.body.starts[-1])
            complete(pack.check_all())
        return self._reference.pin in (None, file_sha256, pack.digest)


def _admit(temporary: Path, file_sha256: str) -> _Fetched:
    is_new = not _cached(file_sha256).exists()
    replace(temporary, _cached(file_sha256))
    return _Fetched(file_sha256, is_new)


def _store(reference: object, chunks: Iterable[bytes], expected: str | None) -> _Fetched:
    _cache().mkdir(parents=True, exist_ok=True)
    temporary = temporary_beside(_cache() / "download")
    hasher = sha256()
    try:
        with temporary.open("xb") as out:
            for chunk in chunks:
                if not out.tell():
                    check_magic(chunk, str(reference))
                if out.tell() + len(chunk) > MAX_DOWNLOAD_BYTES:
                    raise too_large(f"the size of {reference} in bytes", MAX_DOWNLOAD_BYTES)
                hasher.update(chunk)
                out.write(chunk)
            out.flush()
            os.fsync(out.fileno())
        name = hasher.hexdigest()
        if expected not in (None, name):
            raise damaged(f"{reference} does not match the hash in its manifest")
        return _admit(temporary, name)
    finally:
        temporary.unlink(missing_ok=True)
