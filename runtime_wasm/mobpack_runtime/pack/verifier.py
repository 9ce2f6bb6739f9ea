"""Opening a pack: verify first, parse afterwards."""

import time
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from typing import Protocol

from mobpack_runtime.errors import InputError, RefusedError
from mobpack_runtime.limits import packs as limits
from mobpack_runtime.pack.archive import Archive, Write, check_expansion
from mobpack_runtime.pack.body import Container
from mobpack_runtime.pack.errors import PackError, damaged, too_large
from mobpack_runtime.pack.framed import ZSTD_MAGIC, FramedArchive
from mobpack_runtime.pack.index import FileEntry
from mobpack_runtime.pack.paths import check_identity
from mobpack_runtime.pack.ports import ByteSource, PackPlatform
from mobpack_signing.trust import Signature, TrustPolicy, assess, decide, trusted_signers
from mobpack_signing.untrusted_toml import load_toml

_GZIP_MAGIC = b"\x1f\x8b"
_VERIFIER = object()


class PackFiles(Protocol):
    """What can be read from a pack, whether or not it is trusted."""

    @property
    def name(self) -> str: ...

    @property
    def version(self) -> str: ...

    @property
    def digest(self) -> str: ...

    @property
    def files(self) -> Mapping[str, FileEntry]: ...

    @property
    def signers(self) -> Sequence[Signature]: ...

    async def read(self, path: str) -> bytes: ...


class _OpenPack:
    _read_limit: int

    def __init__(
        self,
        maker: object,
        source: ByteSource,
        archive: Archive,
        identity: tuple[str, str],
        signatures: list[Signature],
        warnings: list[str],
        from_folder: bool,
    ) -> None:
        if maker is not _VERIFIER:
            raise TypeError("only the verifier creates a pack: call open_pack()")
        self.source = source
        self.archive = archive
        self.name, self.version = identity
        self.format = archive.format  # "mobpack" or "meerkat"
        self.digest = archive.digest
        self.files: Mapping[str, FileEntry] = archive.files
        self.signatures = signatures  # all of them, each with its status
        self.signers = trusted_signers(signatures)
        self.warnings = warnings
        self.from_folder = from_folder
        self.origin: str | None = None  # a hash of its path or address, set by whoever read it

    async def read(self, path: str) -> bytes:
        """One file, checked. Raises InputError if there is none, PackError if it was altered."""
        if path not in self.files:
            raise InputError(f"the pack has no file {path!r}.", code="no_such_file")
        return await _read(self.archive, self.files[path], self._read_limit)

    async def check_all(self, writer: Callable[[FileEntry], Write] | None = None) -> None:
        """Check every byte, in bounded memory. Raises PackError.

        `writer(entry)` is given each file's pieces. They may be used only once this returns.
        """
        await self.archive.check_all(writer)

    def close(self) -> None:
        if close := getattr(self.source, "close", None):
            close()


class VerifiedPack(_OpenPack):
    """A pack that met the reader's trust policy. The runtime accepts nothing else."""

    _read_limit = limits.MAX_READ_BYTES


class UnverifiedPack(_OpenPack):
    """A pack to look at and never to run. Its files match its index; anyone may have made it."""

    _read_limit = limits.MAX_UNVERIFIED_READ_BYTES


async def open_pack(
    source: ByteSource,
    trust: TrustPolicy,
    platform: PackPlatform,
    *,
    from_folder: bool = False,
    clock: Callable[[], float] = time.time,
) -> VerifiedPack:
    """Raises RefusedError. `from_folder` says that the user's own folder was just packed into
    these bytes, so that they need no signature.
    """
    archive = await _open_archive(source, platform)
    claims = await archive.claims(platform.verify_signature)
    now = clock()

    def judge(name: str | None) -> tuple[list[Signature], list[str]]:
        signatures = assess(claims, trust, name, now)
        if from_folder and not claims:
            return [], []
        warnings = decide(signatures, trust)
        if not trusted_signers(signatures):
            check_expansion(source.size, archive.body.starts[-1])
        return signatures, warnings

    # Meerkat's container has the name only in the manifest, which no stranger's pack gets parsed
    # for. So trust is judged before the manifest is read, and again with the name.
    judge(archive.identity[0] if archive.identity else None)
    identity = await _read_identity(archive)
    signatures, warnings = judge(identity[0])
    return VerifiedPack(
        _VERIFIER,
        source,
        archive,
        identity=identity,
        signatures=signatures,
        warnings=warnings,
        from_folder=from_folder,
    )


async def open_unverified(
    source: ByteSource, trust: TrustPolicy, platform: PackPlatform, *, from_folder: bool = False
) -> UnverifiedPack:
    """`trust` only gives each signature its status. Raises RefusedError for a damaged pack."""
    archive = await _open_archive(source, platform)
    claims = await archive.claims(platform.verify_signature)
    identity = await _read_identity(archive)
    signatures = assess(claims, trust, identity[0], time.time())
    return UnverifiedPack(
        _VERIFIER,
        source,
        archive,
        identity=identity,
        signatures=signatures,
        warnings=[],
        from_folder=from_folder,
    )


def check_magic(start: bytes, what: str = "this") -> None:
    """Raises PackError unless a pack could begin with these bytes."""
    if not start.startswith((ZSTD_MAGIC[:2], _GZIP_MAGIC)):
        raise PackError(
            f"{what} is not a pack: it is neither tar.zst nor tar.gz.", code="not_a_pack"
        )


async def _open_archive(source: ByteSource, platform: PackPlatform) -> Archive:
    container = Container(source)
    await container.load_start(min(source.size, len(ZSTD_MAGIC)))
    check_magic(container.start)
    if container.start.startswith(_GZIP_MAGIC):
        from mobpack_runtime.pack.meerkat import MeerkatArchive

        return await MeerkatArchive.open(container)
    return await FramedArchive.open(container, platform)


async def _read(archive: Archive, entry: FileEntry, limit: int) -> bytes:
    if entry.size > limit:
        raise too_large(f"the size of {entry.path}, to be read into memory,", limit)
    pieces: list[memoryview] = []
    await archive.stream(entry, pieces.append)
    return b"".join(pieces)


async def _read_identity(archive: Archive) -> tuple[str, str]:
    await archive.check_start()
    if "manifest.toml" not in archive.files:
        raise PackError("this is not a pack: it has no manifest.toml.", code="not_a_pack")
    text = await _read(archive, archive.files["manifest.toml"], limits.MAX_MANIFEST_BYTES)
    try:
        table = load_toml(text).get("mobpack")
    except ValueError as error:
        raise PackError(f"manifest.toml in the pack is not valid TOML: {error}") from None
    match table:
        case {"name": str(name), "version": str(version)}:
            check_identity(name, version)
        case _:
            raise PackError("manifest.toml in the pack needs `name` and `version` in [mobpack].")
    # Otherwise a key that is limited to one name could sign a team that goes by another.
    if archive.identity not in (None, (name, version)):
        raise damaged("its index and its manifest give different names or versions")
    return name, version


class KeptPacks(Protocol):
    """Keeps each run's pack, so that the run resumes whatever becomes of the original."""

    async def keep(self, pack: VerifiedPack) -> None:
        """Keeping a pack twice is harmless."""

    async def reopen(self, digest: str) -> VerifiedPack:
        """Trust is checked again. Raises RefusedError, or InputError if it was never kept."""

    async def drop_unreferenced(self, referenced: Callable[[], Awaitable[Collection[str]]]) -> int:
        """Remove the packs that are not in use nor among these digests. Returns the bytes freed."""


def best_copy(
    digest: str, opened: Sequence[VerifiedPack], refusals: Sequence[RefusedError]
) -> VerifiedPack | None:
    """The one to use of the kept copies of a pack. Without one, raises a refusal if it has any."""
    # An unsigned copy of the same content must not get round a revocation.
    revoked = [error for error in refusals if error.code == "revoked"]
    usable = [pack for pack in opened if pack.digest == digest and (pack.signers or not revoked)]
    if refusals and not usable:
        raise (revoked or refusals)[0]
    return max(usable, key=lambda pack: (len(pack.signers), pack.from_folder), default=None)
