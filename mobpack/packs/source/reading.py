"""Reads a source folder in any of its three forms."""

from os import PathLike
from os.path import lexists
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from mobpack.packs.source.compiler import Compiler
from mobpack.packs.source.folder import FolderFiles
from mobpack.packs.source.lockfile import LOCK_FILE, Lock, read_lock
from mobpack.packs.source.servers import find_server_files
from mobpack.packs.source.skills import check_unpacked_skills, portable_skill
from mobpack.packs.source.syntax import MobpackToml
from mobpack_runtime.errors import InputError
from mobpack_runtime.limits.definitions import MAX_DEFINITION_BYTES
from mobpack_runtime.team import Team
from mobpack_runtime.team.assembly import assemble
from mobpack_runtime.team.definition.diagnostics import Report
from mobpack_runtime.team.definition.documents import convert, plain_table, read_document
from mobpack_runtime.team.definition.extension import FORMAT_VERSION, Extension
from mobpack_runtime.team.definition.file_checks import check_file_schema
from mobpack_runtime.team.definition.file_reads import file_inputs_of
from mobpack_runtime.team.definition.layout import (
    DEFAULTS,
    DEFINITION,
    EXTENSION,
    FIXED_FILE_LIMITS,
    INPUT_SCHEMA,
    MANIFEST,
    MOB_TOML,
    MOBPACK_TOML,
)
from mobpack_runtime.team.definition.manifest import Manifest
from mobpack_runtime.team.definition.mob_toml import compile_mob_toml
from mobpack_runtime.team.draft import Draft, manifest_for, read_draft


class Source(Struct, frozen=True, kw_only=True):
    """A checked source folder, ready to pack."""

    folder: Path
    form: str  # the file that defines the team
    manifest: Manifest
    team: Team
    generated: dict[str, bytes]  # compiled files, which replace any of the same path
    referenced: list[str]  # files of the folder that must be packed, spelt as on disk
    include: list[str] | None  # gitignore-style patterns of what else to pack; None is everything
    warnings: list[str]
    lock: Lock | None  # it may be for other dependencies than the team's


class _Compiled(Struct, frozen=True):
    draft: Draft
    documents: dict[str, Any]  # by their paths in the pack
    include: list[str] = []


def read_source(folder: str | PathLike[str]) -> Source:
    """Raises DefinitionError with every diagnostic, or InputError if `folder` is no source."""
    report = Report(thorough=True)
    source = survey_source(Path(folder), report)
    report.raise_errors()
    return source


def survey_source(folder: Path, report: Report, *, must_run: bool = False) -> Source:
    """As much as can be read. It may be packed only if `report` then has no error."""
    form = _form_of(folder)
    files = FolderFiles(folder, report)
    include: list[str] | None = None
    compiled: dict[str, Any] = {}
    lock = None
    if form == DEFINITION:
        files.load(*files.find_fixed(required=(MANIFEST, DEFINITION)))
        draft = read_draft(files.contents, report)
        check_unpacked_skills(draft, files, report)
    elif form == MOB_TOML:
        written = _from_mob_toml(files, report)
        draft = written.draft
        compiled = written.documents
    else:
        written = _from_mobpack_toml(files, report)
        draft = written.draft
        compiled = written.documents
        include = ["/assets/"] if lexists(folder / "assets") else []
        if written.include:
            include += written.include
            include.append(f"!/{EXTENSION}")  # a stray one would change the team
        if draft.definition is not None:
            find_server_files(draft.definition, files, report)
        if draft.extension.dependencies:
            lock = _apply_lock(draft, files, report)
        if draft.extension != Extension(FORMAT_VERSION):
            compiled[EXTENSION] = draft.extension

    files.load(*files.find_named(draft.definition))
    team = assemble(draft, files, report, must_run=must_run or form != DEFINITION)
    return Source(
        folder=folder,
        form=form,
        manifest=draft.manifest or manifest_for(team.definition),
        team=team,
        generated={} if report.failed else _encode(compiled, report),
        referenced=sorted(
            set(files.found.values()) - {MOB_TOML, MOBPACK_TOML, LOCK_FILE, *compiled}
        ),
        include=include,
        warnings=[str(found) for found in report.diagnostics if found.severity == "warning"],
        lock=lock,
    )


def _form_of(folder: Path) -> str:
    if not folder.is_dir():
        remedy = "name the folder that holds it" if folder.exists() else "check the path"
        raise InputError(f"{folder} is not a folder; {remedy}.", code="not_a_source")
    forms = [name for name in (MOBPACK_TOML, MOB_TOML, DEFINITION) if (folder / name).exists()]
    if len(forms) > 1:
        raise InputError(
            f"{folder} holds {' and '.join(forms)}, which each define a team; keep one.",
            code="several_forms",
        )
    if not forms and not (folder / MANIFEST).exists():
        raise InputError(
            f"{folder} holds no {MOBPACK_TOML}, {MOB_TOML}, or {MANIFEST} with {DEFINITION}",
            code="not_a_source",
            case="no_team",
        )
    return forms[0] if forms else DEFINITION


def _read_form(name: str, files: FolderFiles, report: Report) -> dict[str, Any] | None:
    if not files.find(name, (name,), MAX_DEFINITION_BYTES):
        return None
    files.load(name)
    return read_document(name, files.contents[name], report)


def _read_beside(names: list[str], files: FolderFiles, report: Report) -> Draft:
    """Those of Meerkat's optional files that lie beside a form that is compiled."""
    present = [n for n in names if files.find(n, (n,), FIXED_FILE_LIMITS[n], optional=True)]
    files.load(*present)
    return read_draft({name: files.contents[name] for name in present}, report)


def _from_mob_toml(files: FolderFiles, report: Report) -> _Compiled:
    draft = _read_beside([EXTENSION, DEFAULTS, INPUT_SCHEMA], files, report)
    if (table := _read_form(MOB_TOML, files, report)) is not None:
        definition = compile_mob_toml(table, report)
        skills = {
            name: portable_skill(skill, (MOB_TOML, "skills", name, "path"), files, report)
            for name, skill in definition.skills.items()
        }
        draft.definition = replace(definition, skills=skills)
        draft.manifest = manifest_for(definition)
    return _Compiled(draft, {MANIFEST: draft.manifest, DEFINITION: draft.definition})


def _from_mobpack_toml(files: FolderFiles, report: Report) -> _Compiled:
    report.strict = True
    beside = _read_beside([DEFAULTS, INPUT_SCHEMA], files, report)
    if (table := _read_form(MOBPACK_TOML, files, report)) is None:
        return _Compiled(beside, {})
    written = convert(table, MobpackToml, (MOBPACK_TOML,), report)
    draft = Compiler(written, files, report).compile()
    compiled: dict[str, Any] = {MANIFEST: draft.manifest, DEFINITION: draft.definition}

    def generate(path: str, document: object, key: str) -> None:
        compiled[path] = document
        if path in files.found:
            report.error("invalid_value", (MOBPACK_TOML, key), f"{path} says this too; keep one")

    stated = written.input_schema
    if stated is None or (isinstance(stated, str) and files.found.get(stated) == INPUT_SCHEMA):
        draft.input_schema = beside.input_schema
    else:
        generate(INPUT_SCHEMA, draft.input_schema, "input_schema")
    extension = replace(draft.extension, file_inputs=file_inputs_of(draft.input_schema))
    version = max(extension.format_version, extension.oldest_format())
    draft.extension = replace(extension, format_version=version)
    check_file_schema(draft.input_schema, report)
    if written.budget or written.compaction:
        generate(DEFAULTS, draft.defaults, "budget" if written.budget else "compaction")
    else:
        draft.defaults = beside.defaults
    return _Compiled(draft, compiled, include=list(written.mobpack.include))


def _apply_lock(draft: Draft, files: FolderFiles, report: Report) -> Lock | None:
    """Reading never resolves, since that needs the network and may run a package's code."""
    from packaging.requirements import InvalidRequirement, Requirement

    needed = draft.extension.dependencies
    for number, text in enumerate(needed):
        try:
            Requirement(text)
        except (InvalidRequirement, RecursionError) as error:
            at = (EXTENSION, "dependencies", number)
            reason = str(error).partition("\n")[0]
            report.error("invalid_dependency", at, f"{reason}; write one such as 'numpy>=2'")
            report.unreadable(at)
    lock = read_lock(files, report)
    if lock and lock.dependencies == tuple(sorted(needed)):
        draft.extension = replace(draft.extension, locked=lock.packages)
        report.origins[EXTENSION, "locked"] = (LOCK_FILE, "packages")
    return lock


def _encode(compiled: dict[str, Any], report: Report) -> dict[str, bytes]:
    generated = {}
    for path, document in compiled.items():
        table = msgspec.to_builtins(document)
        # Compiling adds levels and bytes, and what is built must load.
        plain_table(table, (path,), report)
        if path.endswith(".toml"):
            import tomli_w

            data = tomli_w.dumps(table).encode()
        else:
            data = msgspec.json.format(msgspec.json.encode(table), indent=2) + b"\n"
        if len(data) > (limit := FIXED_FILE_LIMITS[path]):
            report.error("too_large", (path,), f"compiles to over {limit:,} bytes; make it smaller")
        generated[path] = data
    return generated
