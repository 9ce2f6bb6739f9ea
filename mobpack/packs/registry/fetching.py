"""Remote packs, kept in a cache under the SHA-256 of their bytes.

A pin is the pack's digest, the SHA-256 of its file, or that of its OCI manifest. A pin that was
met before is answered from the cache with no request. Trust is checked every time.
"""

import os
from collections.abc import Iterable
from contextlib import closing
from hashlib import sha256
from pathlib import Path

from msgspec import Struct, structs

from mobpack.packs.registry.references import OciName, Url, parse_reference
from mobpack.platform.atomic import temporary_beside, write_atomically
from mobpack.platform.home import user_folder
from mobpack.platform.pack_reading import FileSource, Opener, Pack, open_source
from mobpack_runtime.limits.packs import MAX_DOWNLOAD_BYTES
from mobpack_runtime.pack.errors import damaged, too_large
from mobpack_runtime.pack.verifier import check_magic
from mobpack_runtime.ports import NetworkError
from mobpack_signing.errors import RefusedError


class _Fetched(Struct, frozen=True):
    file_sha256: str
    is_new: bool  # to the cache
    manifest_sha256: str | None = None


def _cache() -> Path:
    return user_folder("cache") / "downloads" / "v1"


def _cached(file_sha256: str) -> Path:
    return _cache() / f"{file_sha256}.mobpack"


def open_remote(text: str, opener: Opener[Pack], *, refresh: bool = False) -> Pack:
    """With `refresh`, nothing is taken from the cache.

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
        fetched = _fetch(reference, refresh)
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


def _fetch(reference: Url | OciName, refresh: bool) -> _Fetched:
    if isinstance(reference, Url):
        from mobpack.packs.registry.https import download

        return _store(reference, download(reference), expected=None)
    from mobpack.packs.registry.oci import Repository

    with closing(Repository(reference)) as repository:
        manifest_sha256, layer = repository.find_pack()
        file_sha256 = layer.digest.removeprefix("sha256:")
        fetched = _Fetched(file_sha256, is_new=False)
        if refresh or not _cached(file_sha256).exists():
            fetched = _store(reference, repository.download(layer), expected=file_sha256)
    return structs.replace(fetched, manifest_sha256=manifest_sha256)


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
        is_new = not _cached(name).exists()
        temporary.replace(_cached(name))
        return _Fetched(name, is_new)
    finally:
        temporary.unlink(missing_ok=True)
