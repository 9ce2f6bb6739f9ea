"""Checks a source folder or a pack without running it."""

from contextlib import closing
from pathlib import Path

from msgspec import Struct

from mobpack.packs.opening import Reference, is_remote, open_pack_now
from mobpack.packs.selection import Selection
from mobpack.packs.source.reading import Source, survey_source
from mobpack.platform.pack_reading import complete
from mobpack_runtime.documents import media_type_of
from mobpack_runtime.errors import InputError
from mobpack_runtime.limits.search import MAX_VALIDATED_BYTES
from mobpack_runtime.search.assets import DOCUMENTS, FOLDER, check_worth_reading, parts_of
from mobpack_runtime.team.definition.diagnostics import Diagnostic, Report
from mobpack_runtime.team.definition.file_checks import check_own_folders
from mobpack_runtime.team.loading import survey_pack
from mobpack_signing.trust import TrustPolicy


class Validation(Struct, frozen=True):
    """What `validate` has found."""

    valid: bool  # no diagnostic is an error
    name: str
    version: str
    digest: str | None  # None for a folder
    diagnostics: list[Diagnostic]


def validate(reference: Reference, trust: TrustPolicy | None = None) -> Validation:
    """Every error and warning of a team. A pack is verified first.

    Raises InputError if `reference` is no team at all, and RefusedError.
    """
    report = Report(thorough=True)
    digest = None
    if not is_remote(reference) and Path(reference).is_dir():
        source = survey_source(Path(reference), report, must_run=True)
        team = source.team
        if not report.failed:
            _check_can_pack(source, report)
    else:
        with closing(open_pack_now(reference, trust)) as pack:
            complete(pack.check_all())
            team = complete(survey_pack(pack, report, must_run=True))
            digest = pack.digest
            for warning in pack.warnings:
                report.warning("trust", ("",), warning)
    if team.definition.profiles:
        for feature in team.unsupported:
            report.warning("unsupported", ("",), f"mobpack cannot run a team with {feature}")
    return Validation(
        valid=not report.failed,
        name=team.name,
        version=team.version,
        digest=digest,
        diagnostics=report.diagnostics,
    )


def _check_can_pack(source: Source, report: Report) -> None:
    try:
        selection = Selection(source, own_files={})
        check_own_folders([file.path for file in selection.files], report)
        for _ in selection.read(f for f in selection.files if selection.is_searched(f.path)):
            pass  # reading refuses a private key or a token
        selection.check_tokens()
        if any(profile.tools.builtins for profile in source.team.definition.profiles.values()):
            _check_can_search(selection, report)
    except InputError as error:
        for problem in str(error).splitlines():
            report.error(error.code, ("",), problem)


def _check_can_search(selection: Selection, report: Report) -> None:
    """A build reads every asset. This reads small documents, and goes by the others' kinds."""
    room = MAX_VALIDATED_BYTES
    assets = [file for file in selection.files if file.path.startswith(FOLDER)]
    for file in sorted(assets, key=lambda file: file.size):
        try:
            check_worth_reading(file.path, file.size)
            if file.size <= room and media_type_of(file.path, b"") in DOCUMENTS:
                room -= file.size
                opened = selection.read([file])
                data = b"".join(chunk for each in opened for chunk in (each.start, *each.rest))
                list(parts_of(file.path, data))
        except InputError as error:
            report.warning("unsearchable_asset", ("",), f"cannot be searched: {error}")
