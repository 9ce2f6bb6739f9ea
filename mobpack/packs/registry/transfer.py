"""`push` and `pull`."""

import os
import re
import shutil
from contextlib import closing
from hashlib import file_digest
from pathlib import Path
from typing import BinaryIO

from msgspec import Struct

from mobpack.packs.building import check_replaceable
from mobpack.packs.opening import Reference, is_remote, open_pack_now, verifying
from mobpack.packs.registry.fetching import open_remote
from mobpack.packs.registry.references import OciName, parse_reference
from mobpack.packs.signing import PackReport, check_is_not_folder, report_on
from mobpack.platform.atomic import atomic_file
from mobpack.platform.pack_reading import FileSource, complete
from mobpack_runtime.pack import VerifiedPack
from mobpack_signing.errors import InputError
from mobpack_signing.trust import TrustPolicy


class Transfer(Struct, frozen=True):
    pack: PackReport
    location: str  # after a push, a reference pinned to the manifest; after a pull, the file


def push(pack: Reference, reference: str, trust: TrustPolicy | None = None) -> Transfer:
    """Verify a pack whole, then upload it to `oci://registry/repository:tag`.

    Raises InputError, RefusedError or NetworkError.
    """
    from mobpack.packs.registry.oci import LAYER_TYPES, Descriptor, Repository

    name = parse_reference(_with_scheme(reference))
    if not isinstance(name, OciName) or name.pin:
        raise InputError("push needs a reference like oci://registry/repository:tag, with no pin.")
    check_is_not_folder(pack)
    with closing(open_pack_now(pack, trust)) as opened, closing(Repository(name)) as repository:
        complete(opened.check_all())
        file = _file_of(opened)
        layer = Descriptor(
            LAYER_TYPES[opened.format],
            f"sha256:{file_digest(file, 'sha256').hexdigest()}",  # type: ignore[call-overload]
            opened.source.size,
            {"org.opencontainers.image.title": _file_name(opened)},
        )
        annotations = {
            "org.opencontainers.image.title": opened.name,
            "org.opencontainers.image.version": opened.version,
        }
        manifest = repository.upload(file, layer, annotations)
    return Transfer(report_on(opened), f"oci://{name.registry}/{name.repository}@sha256:{manifest}")


def pull(
    reference: str, output: str | os.PathLike[str] | None = None, trust: TrustPolicy | None = None
) -> Transfer:
    """Download a pack, verify it whole, and only then write it.

    `output` defaults to NAME.mobpack, which must not exist, since the publisher chose that name.
    Raises InputError, RefusedError or NetworkError.
    """
    earlier = None if output is None else Path(output)
    if earlier:
        check_replaceable(earlier)
    opened = open_remote(_with_scheme(reference), verifying(trust), refresh=True, earlier=earlier)
    with closing(opened):
        complete(opened.check_all())
        path = Path(output or _file_name(opened))
        if output is None and os.path.lexists(path):
            raise InputError(f"{path} exists", code="exists", case="would_replace", path=str(path))
        with atomic_file(path, sync=False) as out:
            shutil.copyfileobj(_file_of(opened), out)
    return Transfer(report_on(opened), str(path))


def _with_scheme(reference: str) -> str:
    """`registry.example/team:1`, as Docker spells it, can only mean a registry here."""
    if is_remote(reference):
        return reference
    if not re.match(r"(localhost|[\w-]+[.:][^/]+)/", reference):
        raise InputError(f"{reference} is not like oci://registry/repository:tag or https://….")
    return f"oci://{reference}"


def _file_of(pack: VerifiedPack) -> BinaryIO:
    """The very file that was verified, whatever its path leads to by now."""
    assert isinstance(pack.source, FileSource)
    pack.source.file.seek(0)
    return pack.source.file


def _file_name(pack: VerifiedPack) -> str:
    return (re.sub(r"[^\w.-]+", "-", pack.name).strip(".-")[:60] or "pack") + ".mobpack"
