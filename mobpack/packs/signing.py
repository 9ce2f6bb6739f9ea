"""Signing a pack, and verifying all of one."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from datetime import datetime
from pathlib import Path
from typing import BinaryIO

from msgspec import Struct

from mobpack.packs.framed import signatures_frame
from mobpack.packs.in_page import is_page
from mobpack.packs.keys import KeyReference, Passphrase
from mobpack.packs.opening import Reference, is_remote, open_pack_now, open_unverified_now
from mobpack.packs.signer import PackSigner
from mobpack.platform.atomic import TEMPORARY_SUFFIX, atomic_file
from mobpack.platform.pack_reading import FileSource, complete
from mobpack_runtime.limits.packs import MAX_SIGNATURES
from mobpack_runtime.pack import UnverifiedPack, VerifiedPack
from mobpack_runtime.pack.errors import damaged
from mobpack_runtime.pack.framed import FramedArchive
from mobpack_runtime.team.definition.diagnostics import Report
from mobpack_runtime.team.loading import load_team, survey_pack
from mobpack_signing.errors import InputError
from mobpack_signing.trust import Signature, TrustPolicy, describe_fault

_CHUNK_BYTES = 1 << 20


class SignReport(Struct, frozen=True):
    """What `sign` has added."""

    path: str
    name: str
    version: str
    digest: str
    signer: str
    fingerprint: str
    expires: datetime | None
    signatures: int  # that the pack now has
    warnings: list[str]


class PackReport(Struct, frozen=True):
    """A pack that was verified whole."""

    format: str
    name: str
    version: str
    digest: str
    files: int
    signers: list[Signature]
    signatures: list[Signature]
    warnings: list[str]


def report_on(pack: VerifiedPack) -> PackReport:
    return PackReport(
        format=pack.format,
        name=pack.name,
        version=pack.version,
        digest=pack.digest,
        files=len(pack.files),
        signers=pack.signers,
        signatures=pack.signatures,
        warnings=pack.warnings,
    )


def check_is_not_folder(reference: Reference) -> None:
    """Raises InputError."""
    if not is_remote(reference) and Path(reference).is_dir():
        raise InputError(
            f"{reference} is a folder, and this needs a pack",
            case="needs_a_pack",
            path=str(reference),
        )


def verify(pack: Reference, trust: TrustPolicy | None = None) -> PackReport:
    """Check the signatures, every byte, and that the team loads.

    `trust` defaults to the user's store. Raises RefusedError or InputError.
    """
    check_is_not_folder(pack)
    with closing(open_pack_now(pack, trust)) as opened:
        complete(opened.check_all())
        complete(load_team(opened))
        if not is_remote(pack) and is_page(pack):
            opened.warnings.append("this checks the pack in the page, and not the page around it")
        return report_on(opened)


def sign(
    pack: str | os.PathLike[str],
    key: KeyReference,
    *,
    signer: str | None = None,
    expires: datetime | None = None,
    passphrase: Passphrase = None,
) -> SignReport:
    """Check a pack whole, then add a signature, which replaces any by the same key.

    Raises RefusedError or InputError. However it ends, the earlier file stays whole.
    """
    if is_remote(pack):
        raise InputError("only a file can be signed", case="needs_a_file")
    check_is_not_folder(pack)
    if is_page(pack):
        raise InputError(f"{pack} is a page. Sign its pack, and build the page again.")
    signing = PackSigner(key, signer, expires, passphrase)
    opened = open_unverified_now(pack)
    with (
        closing(opened),
        _only_signer(pack, opened) as check_unchanged,
        atomic_file(Path(pack), sync=False) as out,
        closing(opened),  # first, since only then can Windows replace it in one step
    ):
        for signature in opened.signatures:
            if signature.status == "invalid":
                raise damaged(f"the signature of {signature.fingerprint} does not match it")
        if isinstance(opened.archive, FramedArchive):
            count = _sign_framed(opened, opened.archive, signing, out)
        else:
            count = _sign_meerkat(opened, signing, out)
        report = Report()
        complete(survey_pack(opened, report))
        report.raise_errors()
        out.flush()
        os.fsync(out.fileno())  # first, so that the replacement follows the check at once
        check_unchanged()
    return SignReport(
        path=os.fspath(pack),
        name=opened.name,
        version=opened.version,
        digest=opened.digest,
        signer=signing.name,
        fingerprint=signing.fingerprint,
        expires=signing.expires,
        signatures=count,
        warnings=[describe_fault(s) for s in opened.signatures if s.status == "revoked"],
    )


@contextmanager
def _only_signer(
    path: str | os.PathLike[str], pack: UnverifiedPack
) -> Iterator[Callable[[], None]]:
    """Signing replaces the file, which must not undo another command's signature or build.

    Gives a check that `path` is still the file that was opened. Both raise InputError.
    """
    assert isinstance(pack.source, FileSource)
    descriptor = pack.source.file.fileno()
    opened = os.fstat(descriptor)
    busy = InputError(f"another command was writing {path}. Sign it again.", code="busy")

    def check_unchanged() -> None:
        if not os.path.samestat(opened, Path(path).stat()):
            raise busy

    with ExitStack() as stack:
        if sys.platform == "win32":  # where a lock would keep the pack open; this goes when closed
            target = Path(path).resolve()
            mark = target.with_name(f".{target.name[:200]}.signing{TEMPORARY_SUFFIX}")
            try:
                stack.callback(os.close, os.open(mark, os.O_CREAT | os.O_EXCL | os.O_TEMPORARY))
            except FileExistsError:
                raise busy from None
        else:
            import fcntl

            stack.callback(os.close, lock := os.dup(descriptor))
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise busy from None
            except OSError:  # this file system has no locks, so the check must do
                pass
        yield check_unchanged


def _sign_framed(
    pack: UnverifiedPack, archive: FramedArchive, signing: PackSigner, out: BinaryIO
) -> int:
    complete(pack.check_all())
    envelopes = [each for each in archive.envelopes if each.public_key != signing.public_key]
    if len(envelopes) >= MAX_SIGNATURES:
        raise InputError(f"a pack holds at most {MAX_SIGNATURES} signatures. Build it again.")
    for earlier in pack.signatures:  # renewing a signature does not change the pack's source
        if earlier.fingerprint == signing.fingerprint:
            signing.revision = earlier.revision
    envelopes.append(signing.envelope(archive.subject))
    out.write(archive.index_frame + signatures_frame(envelopes))
    for offset in range(archive.body.places[0], pack.source.size, _CHUNK_BYTES):
        out.write(complete(pack.source.read(offset, min(_CHUNK_BYTES, pack.source.size - offset))))
    return len(envelopes)


def _sign_meerkat(pack: UnverifiedPack, signing: PackSigner, out: BinaryIO) -> int:
    from mobpack.packs.meerkat import GzipTar

    signing.check_fits_meerkat()
    if others := [s for s in pack.signatures if s.fingerprint != signing.fingerprint]:
        raise InputError(
            f"Meerkat's format holds one signature, and {others[0].fingerprint} has made it",
            code="not_for_meerkat",
            case="meerkat_signed",
        )
    archive = GzipTar(out)
    complete(pack.check_all(lambda entry: archive.begin(entry.path, entry.size, entry.exec)))
    archive.finish(signing.meerkat_file(pack.digest))
    return 1
