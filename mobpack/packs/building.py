"""From a source folder to a pack."""

import os
from collections.abc import Mapping
from contextlib import ExitStack, closing
from datetime import datetime
from io import BytesIO
from pathlib import Path
from typing import BinaryIO, Literal

from msgspec import Struct

from mobpack.packs import private
from mobpack.packs.earlier import Earlier
from mobpack.packs.keys import KeyReference, Passphrase, key_path
from mobpack.packs.pinning import read_locked_source
from mobpack.packs.selection import LeftOut, Selection
from mobpack.packs.signer import PackSigner
from mobpack.packs.source import Source, meerkat_obstacles, read_source
from mobpack.packs.writing import Progress, Writer
from mobpack.platform.atomic import atomic_file
from mobpack.platform.collecting import fewer_collections
from mobpack_runtime.limits import packs as limits
from mobpack_runtime.pack import PackError
from mobpack_runtime.pack.paths import SEARCH_FOLDER, check_identity
from mobpack_runtime.team.definition.diagnostics import Report
from mobpack_runtime.team.definition.file_checks import check_own_folders
from mobpack_runtime.team.definition.layout import MOBPACK_TOML
from mobpack_signing.errors import InputError

_IN_MEMORY_BYTES = 8 << 20
_NAMED_IN_A_WARNING = 20
_TAR_BYTES_PER_FILE = 3 << 10  # at most: a long name, a header and padding


class BuildReport(Struct, frozen=True):
    """What `build` has written."""

    path: str
    format: str
    name: str
    version: str
    digest: str
    files: int
    size: int
    signed_by: str | None  # the key's fingerprint
    left_out: list[LeftOut]
    warnings: list[str]
    revision: str | None = None


def build(
    folder: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    sign: KeyReference | None = None,
    signer: str | None = None,
    expires: datetime | None = None,
    revision: bool = False,
    passphrase: Passphrase = None,
    format: Literal["mobpack", "meerkat"] = "mobpack",
    progress: Progress | None = None,
) -> BuildReport:
    """Pack a source folder, and sign it if `sign` names a key.

    With `revision`, the signature records the folder's git commit. Such a pack needs 0.2.0.
    Raises InputError. However it ends, an earlier file at `output` stays whole.
    """
    folder = Path(folder)
    output = Path(output)
    if format not in ("mobpack", "meerkat"):
        raise InputError(f"the format must be mobpack or meerkat, not {format!r}.")
    if sign is None and (signer or expires):
        raise InputError("a signer and an expiry need a key to sign with", case="no_signing_key")
    if revision and sign is None:
        raise InputError(
            "a revision is recorded in a signature, which needs a key", case="no_signing_key"
        )
    if revision and format == "meerkat":
        raise InputError(
            "a signature in Meerkat's format holds no revision",
            code="not_for_meerkat",
            case="meerkat_revision",
        )
    check_replaceable(output)
    # Meerkat's form has no dependencies, and is refused below if there are any.
    source = read_source(folder) if format == "meerkat" else read_locked_source(folder)
    key = None if sign is None else PackSigner(sign, signer, expires, passphrase)
    if format == "meerkat":
        _check_fits_meerkat(source, key)
    own_files = {output: private.OWN_OUTPUT}
    if sign is not None:
        own_files[key_path(sign)] = private.PRIVATE_KEY
    with fewer_collections(), atomic_file(output, sync=False) as out, ExitStack() as stack:
        earlier = Earlier.find(folder) if format == "mobpack" else None
        if earlier:
            stack.enter_context(closing(earlier)).begin_copy(out)
        selection = _select(folder, source, own_files)
        unfinished = Path(out.name).name
        selection.left_out = [e for e in selection.left_out if not e.path.endswith(unfinished)]
        # An unpacked pack has its old index, which may be out of date.
        files = [file for file in selection.files if not file.path.startswith(SEARCH_FOLDER)]
        # Meerkat's forms keep the digest that Meerkat gives them, as do older packs unpacked.
        ships_index = len(files) < len(selection.files) or source.form == MOBPACK_TOML
        selection.files = files
        if key and revision:
            _record_revision(source, selection, key)
        writer = Writer(source, selection, key=key, progress=progress, ships_index=ships_index)
        if format == "meerkat":
            written = writer.write_meerkat(out)
        else:
            written = writer.write_build(out, output, earlier)
        size = out.seek(0, os.SEEK_END)
    return BuildReport(
        path=str(output),
        format=format,
        name=source.manifest.name,
        version=source.manifest.version,
        digest=written.digest,
        files=written.files,
        size=size,
        signed_by=key.fingerprint if key else None,
        left_out=sorted(selection.left_out),
        warnings=[*source.warnings, *selection.notes, *writer.warnings],
        revision=key.revision if key else None,
    )


def _record_revision(source: Source, selection: Selection, key: PackSigner) -> None:
    from mobpack.packs.revision import revision_of

    selection.leave_out_keys(selection.files)  # one that lies about is no part of the source
    key.revision = revision_of(source.folder, selection.files, source.form)
    selection.notes.append("the signature records a revision, so this pack needs mobpack 0.2.0")


def pack_for_now(folder: Path) -> tuple[BinaryIO, list[str]]:
    """An unsigned pack in a nameless file, and the build's warnings. Raises InputError.

    A folder is run through a pack so that the run sees just what a build would ship, and so
    that editing the folder does not change a run under way. It has no search index, which a run
    that does not search would wait for in vain.
    """
    source = read_source(folder)
    selection = _select(folder, source, {})
    out: BinaryIO = BytesIO()
    if sum(file.size for file in selection.files) > _IN_MEMORY_BYTES:
        from tempfile import TemporaryFile

        out = TemporaryFile()  # noqa: SIM115 (the caller closes it)
    try:
        Writer(source, selection, key=None, progress=None, ships_index=False).write_plain(out)
    except BaseException:
        out.close()
        raise
    return out, [*selection.notes, *_summary(selection.withheld())]


def _summary(left_out: list[LeftOut]) -> list[str]:
    named = [f"{each.path} ({each.reason})" for each in left_out[:_NAMED_IN_A_WARNING]]
    if more := len(left_out) - len(named):
        named.append(f"and {more:,} more, which a build lists")
    return [f"left out: {', '.join(named)}"] if named else []


def check_replaceable(output: Path) -> None:
    """A slip of `-o` must not cost a key or a source file. Raises InputError."""
    if output.suffix != ".mobpack" and output.is_file():
        with output.open("rb") as file:
            start = file.read(2)
        if start not in (b"", b"\x28\xb5", b"\x1f\x8b"):
            raise InputError(
                f"{output} exists and is not a pack", code="exists", case="other_output"
            )


def _check_fits_meerkat(source: Source, key: PackSigner | None) -> None:
    if obstacles := meerkat_obstacles(source):
        raise InputError(
            "Meerkat would ignore what this team relies on:\n"
            + "\n".join(f"  {obstacle}" for obstacle in obstacles),
            code="not_for_meerkat",
            case="meerkat_ignores",
        )
    if key:
        key.check_fits_meerkat()


def _select(folder: Path, source: Source, own_files: Mapping[Path, str]) -> Selection:
    try:
        check_identity(source.manifest.name, source.manifest.version)
    except PackError as error:
        raise InputError(f"{folder}: {error}", code="cannot_pack") from None
    selection = Selection(source, own_files)
    if sum(file.size + _TAR_BYTES_PER_FILE for file in selection.files) > limits.MAX_PACK_BYTES:
        raise InputError(
            f"{folder} holds more than the {limits.MAX_PACK_BYTES >> 30} GiB that a pack may. "
            "List what it does not need in .mobpackignore.",
            code="too_large",
        )
    report = Report()
    check_own_folders([file.path for file in selection.files], report)
    selection.notes += map(str, report.diagnostics)
    return selection
