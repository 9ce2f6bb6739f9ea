"""Checks a draft, and joins it with its files into a team. Every form comes through here."""

from typing import Any

from mobpack_runtime.errors import InputError
from mobpack_runtime.limits.definitions import MAX_PROMPT_CHARS, MAX_TEXT_BYTES
from mobpack_runtime.pack import PackError
from mobpack_runtime.pack.paths import check_identity
from mobpack_runtime.schemas import check_schema
from mobpack_runtime.team.definition.blocks import check_blocks, media_type_of
from mobpack_runtime.team.definition.diagnostics import Location, Report
from mobpack_runtime.team.definition.documents import parse_json, read_document, read_text
from mobpack_runtime.team.definition.flow_checks import check_flows
from mobpack_runtime.team.definition.layout import DEFINITION, EXTENSION, INPUT_SCHEMA, MANIFEST
from mobpack_runtime.team.definition.manifest import Manifest
from mobpack_runtime.team.definition.models import full_model_id
from mobpack_runtime.team.definition.powers import unsupported_in
from mobpack_runtime.team.definition.python_tools import check_python_tools, power_uses
from mobpack_runtime.team.definition.team_checks import check_team
from mobpack_runtime.team.definition.types import Definition, InlineSkill
from mobpack_runtime.team.definition.walking import blocks_of, steps_of
from mobpack_runtime.team.draft import Draft, manifest_for
from mobpack_runtime.team.files import TeamFiles, is_inline
from mobpack_runtime.team.model import Team


def assemble(draft: Draft, files: TeamFiles, report: Report, *, must_run: bool) -> Team:
    """The team is fit to use only if the report has no error.

    Meerkat has packs that hold skills and no profiles. They pass unless the team `must_run`.
    """
    if draft.manifest:
        _check_manifest(draft.manifest, report)
    definition = draft.definition or Definition("")
    if draft.definition:
        if not (definition.profiles or draft.extension.has_steps_without_members()):
            (report.error if must_run else report.warning)(
                "empty_profiles",
                (DEFINITION, "profiles"),
                "the team has no members, so it cannot run; add a profile with a model",
            )
        check_team(definition, draft.extension, report)
        check_flows(definition, draft.extension, draft.input_schema, report)
        check_blocks(definition, report)
        if draft.extension.skills:  # imported here, to stay out of a page's first download
            from mobpack_runtime.team.definition.skill_checks import check_skill_folders

            check_skill_folders(definition, draft.extension, report)
    check_python_tools(draft.extension, draft.definition, report)
    for name, tool in draft.extension.tools.items():
        if tool.path.endswith(".py"):
            files.find(tool.path, (EXTENSION, "tools", name, "function"), MAX_TEXT_BYTES)
    schemas = _step_schemas(definition, files, report)
    if report.thorough:
        _check_schemas(draft, definition, schemas, report)
    _settle_assets(definition, files)
    manifest = draft.manifest or manifest_for(definition)
    return Team(
        name=manifest.name,
        version=manifest.version,
        description=manifest.mobpack.description or "",
        definition=definition,
        extension=draft.extension,
        defaults=draft.defaults,
        skills=_skill_texts(definition, files, report),
        models={
            name: full_model_id(profile, draft.extension.profile(name), definition) or profile.model
            for name, profile in definition.profiles.items()
        },
        input_schema=draft.input_schema,
        schemas=schemas,
        powers=tuple(power_uses(definition, draft.extension)),
        unsupported=unsupported_in(manifest, definition, draft.extension),
    )


def _check_manifest(manifest: Manifest, report: Report) -> None:
    for key, identity in (("name", (manifest.name, "0")), ("version", ("x", manifest.version))):
        try:
            check_identity(*identity)
        except PackError as error:
            report.error(f"invalid_pack_{key}", (MANIFEST, "mobpack", key), str(error))
    if manifest.trust is not None:
        remedy = "a pack cannot say whom to trust; remove this key"
        report.error("invalid_value", (MANIFEST, "trust"), remedy)


def _skill_texts(definition: Definition, files: TeamFiles, report: Report) -> dict[str, str]:
    by_path: dict[str, str] = {}
    texts = {}
    for name, skill in definition.skills.items():
        if isinstance(skill, InlineSkill):
            texts[name] = skill.content
        elif (data := files.read(skill.path)) is not None:
            if (path := files.found[skill.path]) not in by_path:
                by_path[path] = read_text(data, (path,), report) or ""
            texts[name] = by_path[path]
    for name, profile in definition.profiles.items():
        if sum(len(texts.get(listed, "")) for listed in profile.skills) > MAX_PROMPT_CHARS:
            report.error(
                "too_large",
                (DEFINITION, "profiles", name, "skills"),
                f"add up to more than {MAX_PROMPT_CHARS:,} characters; list fewer",
            )
    return texts


def _step_schemas(
    definition: Definition, files: TeamFiles, report: Report
) -> dict[str, dict[str, Any]]:
    by_path: dict[str, dict[str, Any]] = {}
    schemas: dict[str, dict[str, Any]] = {}
    for at, step in steps_of(definition):
        if (ref := step.expected_schema_ref) is None or ref in schemas:
            continue
        if is_inline(ref):
            schemas[ref] = parse_json(ref, (*at, "expected_schema_ref"), report) or {}
        elif (data := files.read(ref)) is not None:
            if (path := files.found[ref]) not in by_path:
                by_path[path] = read_document(path, data, report) or {}
            schemas[ref] = by_path[path]
    return schemas


def _check_schemas(
    draft: Draft, definition: Definition, by_ref: dict[str, dict[str, Any]], report: Report
) -> None:
    schemas: dict[Location, dict[str, Any] | None] = {(INPUT_SCHEMA,): draft.input_schema}
    for name, profile in definition.profiles.items():
        schemas[DEFINITION, "profiles", name, "output_schema"] = profile.output_schema
    for at, step in steps_of(definition):
        schemas[*at, "expected_schema_ref"] = by_ref.get(step.expected_schema_ref or "")
    for flow_id, extras in draft.extension.flows.items():
        for step_id, reply_schema in extras.reply_schemas.items():
            schemas[EXTENSION, "flows", flow_id, "reply_schemas", step_id] = reply_schema
    for name, tool in draft.extension.tools.items():
        schemas[EXTENSION, "tools", name, "input_schema"] = tool.input_schema
    checked = set()  # many steps may share one large schema
    for at, schema in schemas.items():
        if schema and id(schema) not in checked:
            checked.add(id(schema))
            try:
                check_schema(schema)
            except InputError as error:
                report.error(error.code, at, str(error))


def _settle_assets(definition: Definition, files: TeamFiles) -> None:
    for _, block in blocks_of(definition):
        path = block.get("path")
        if not isinstance(path, str) or path not in files.found:
            continue
        block["path"] = files.found[path]
        if block.get("type") == "image":
            block["media_type"] = block.get("media_type") or media_type_of(path) or ""
