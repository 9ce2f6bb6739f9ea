"""Compiles `mobpack.toml` to Meerkat's documents, and `mobpack.json` for the rest."""

import re
import unicodedata
import zlib
from typing import Any

from msgspec.structs import replace

from mobpack.packs.source.conditions import compile_condition
from mobpack.packs.source.folder import FolderFiles
from mobpack.packs.source.loops import compile_loops
from mobpack.packs.source.skills import SKILL_FILE, SkillCompiler
from mobpack.packs.source.step_kinds import step_extras
from mobpack.packs.source.syntax import FlowTable, MobpackToml, ProfileTable, StepTable
from mobpack_runtime.limits.definitions import MAX_SKILL_FOLDERS_IN_PROMPT
from mobpack_runtime.team.definition.defaults import Defaults
from mobpack_runtime.team.definition.diagnostics import Location, Report
from mobpack_runtime.team.definition.documents import read_document
from mobpack_runtime.team.definition.extension import (
    FORMAT_VERSION,
    NEWEST_FORMAT_VERSION,
    PLAIN_STEP,
    Extension,
    FlowExtras,
    ProfileExtras,
    PythonTool,
)
from mobpack_runtime.team.definition.layout import (
    DEFINITION,
    EXTENSION,
    INPUT_SCHEMA,
    MANIFEST,
    MOBPACK_TOML,
    canonical_path,
)
from mobpack_runtime.team.definition.manifest import Identity, Manifest
from mobpack_runtime.team.definition.mob_toml import as_orchestrator
from mobpack_runtime.team.definition.models import PREFIXES, split_model
from mobpack_runtime.team.definition.references import has_quoted_text, templates_in
from mobpack_runtime.team.definition.types import (
    CollectionPolicy,
    Definition,
    Flow,
    InlineSkill,
    PathSkill,
    Profile,
    Step,
    Tools,
    recast,
)
from mobpack_runtime.team.definition.walking import blocks_of
from mobpack_runtime.team.draft import Draft


class Compiler:
    def __init__(self, written: MobpackToml, files: FolderFiles, report: Report) -> None:
        self._written = written
        self._files = files
        self._report = report
        self._schemas: dict[str, dict[str, Any]] = {}
        self._skills = SkillCompiler(files, report)
        for name, skill in written.skills.items():
            self._skills.add(name, skill, (MOBPACK_TOML, "skills", name, "path"))
        report.origins |= {(name,): (MOBPACK_TOML,) for name in (MANIFEST, DEFINITION, EXTENSION)}

    def compile(self) -> Draft:
        written = self._written
        profiles = {name: self._profile(name, table) for name, table in written.profiles.items()}
        flows = {name: self._flow(name, table) for name, table in written.flows.items()}
        definition = recast(
            written,
            Definition,
            id=self._once("id") or _mob_id(written.mobpack.name),
            orchestrator=as_orchestrator(self._once("orchestrator")),
            profiles={name: profile for name, (profile, _) in profiles.items()},
            flows={name: flow for name, (flow, _) in flows.items()},
            skills=self._skills.skills,
        )
        self._check_can_start(definition)
        manifest = Manifest(recast(written.mobpack, Identity))
        if written.requires:
            manifest = replace(manifest, requires=written.requires)
        if written.input_schema is not None:
            self._report.origins[INPUT_SCHEMA,] = (MOBPACK_TOML, "input_schema")
        settings: dict[str, Any] = {"budget": written.budget, "compaction": written.compaction}
        extension = Extension(
            format_version=FORMAT_VERSION,
            profiles={
                name: extras for name, (_, extras) in profiles.items() if extras != ProfileExtras()
            },
            flows={name: extras for name, (_, extras) in flows.items() if extras != FlowExtras()},
            tools=self._tools(),
            skills=self._skills.folders,
            dependencies=tuple(needed.strip() for needed in written.mobpack.dependencies),
            attaches_files=any(block.get("type") == "file" for _, block in blocks_of(definition)),
        )
        return Draft(
            manifest=manifest,
            definition=definition,
            extension=replace(extension, format_version=_format_version(definition, extension)),
            defaults=Defaults(**{key: table for key, table in settings.items() if table}),
            input_schema=self._schema(written.input_schema, (MOBPACK_TOML, "input_schema")),
        )

    def _tools(self) -> dict[str, PythonTool]:
        self._report.origins[EXTENSION, "dependencies"] = (MOBPACK_TOML, "mobpack", "dependencies")
        if not self._written.tools:
            return {}
        from mobpack.packs.source.functions import describe_tools

        return describe_tools(self._written.tools, self._files, self._report)

    def _once(self, key: str) -> Any:
        """A key that may stand in [mobpack], as in mob.toml, or at the top, as in JSON."""
        inner = getattr(self._written.mobpack, key)
        outer = getattr(self._written, key)
        if inner is None:
            return outer
        if outer is not None:
            self._report.error(
                "invalid_value", (MOBPACK_TOML, key), "is in [mobpack] too; keep one"
            )
        self._report.origins[DEFINITION, key] = (MOBPACK_TOML, "mobpack", key)
        return inner

    def _check_can_start(self, definition: Definition) -> None:
        if definition.flows or len(definition.profiles) < 2:
            return
        if definition.orchestrator is None:
            self._report.warning(
                "no_orchestrator",
                (MOBPACK_TOML, "mobpack", "orchestrator"),
                "is missing, so nobody gets a run's prompt; name a profile or add a flow",
            )
        elif not (definition.wiring.auto_wire_orchestrator or definition.wiring.role_wiring):
            self._report.warning(
                "no_wiring",
                (MOBPACK_TOML, "wiring"),
                "is missing, so members cannot reach one another; "
                "add [wiring] with auto_wire_orchestrator = true",
            )

    def _profile(self, name: str, table: ProfileTable) -> tuple[Profile, ProfileExtras]:
        at = (MOBPACK_TOML, "profiles", name)
        skills = [self._skill(entry, (*at, "skills", n)) for n, entry in enumerate(table.skills)]
        if table.instructions is not None:
            skills.append(f"{name}.instructions")
            if skills[-1] in self._skills.skills:
                clash = f"a skill is called {skills[-1]!r} too; rename that skill"
                self._report.error("invalid_value", (*at, "instructions"), clash)
            self._skills.add(skills[-1], InlineSkill(table.instructions), (*at, "instructions"))
        profile = recast(table, Profile, skills=tuple(skills), tools=recast(table.tools, Tools))
        extras = ProfileExtras(
            table.count, python=table.tools.python, ask=table.tools.ask, files=table.tools.files
        )
        folders = {self._skills.folders[key] for key in skills if key in self._skills.folders}
        extras = replace(extras, skills_on_demand=len(folders) > MAX_SKILL_FOLDERS_IN_PROMPT)
        self._report.origins[EXTENSION, "profiles", name, "python"] = (*at, "tools", "python")

        prefix, bare = split_model(table.model)
        custom = self._written.models.get(table.model)
        stated = table.provider or (custom.provider if custom else None)
        if prefix is None or stated not in (None, prefix):
            return replace(profile, provider=stated), extras
        ours: Any = None if PREFIXES[prefix] == prefix else prefix
        profile = replace(profile, provider=PREFIXES[prefix], model=bare)
        return profile, replace(extras, provider=ours)

    def _skill(self, entry: str, at: Location) -> str:
        """The name in `skills` of an entry, which is such a name already or a path."""
        is_path = re.search(r"[./\\]", entry) or self._files.exists(f"{entry}/{SKILL_FILE}")
        if entry in self._written.skills or not is_path:
            return entry
        name = canonical_path(entry) or entry
        if name not in self._skills.skills:
            self._report.origins[DEFINITION, "skills", name, "path"] = at
            self._skills.add(name, PathSkill(entry), at)
        return name

    def _schema(self, written: str | dict[str, Any] | None, at: Location) -> dict[str, Any] | None:
        if not isinstance(written, str):
            return written
        if (path := self._files.embed(written, at)) is None:
            return {}
        if path not in self._schemas:
            self._schemas[path] = (
                read_document(path, self._files.contents[path], self._report) or {}
            )
        return self._schemas[path]

    def _flow(self, name: str, table: FlowTable) -> tuple[Flow, FlowExtras]:
        at = (MOBPACK_TOML, "flows", name)
        steps = {}
        schemas = {}
        kinds = {}
        for step_id, step in table.steps.items():
            step_at = (*at, "steps", step_id)
            extras = step_extras(step, step_at, self._report)
            if extras != PLAIN_STEP:
                kinds[step_id] = extras
            if extras.kind == "ask":
                self._report.origins[DEFINITION, *step_at[1:], "message"] = (*step_at, "ask")
            steps[step_id] = self._step(step, step_at)
            schema_at = (*at, "steps", step_id, "schema")
            if (schema := self._schema(step.schema, schema_at)) is not None:
                schemas[step_id] = schema
                self._report.origins[EXTENSION, "flows", name, "reply_schemas", step_id] = schema_at
        root = table.root
        if table.loops and root:
            self._report.error("invalid_loop", (*at, "root"), "write loops or root, not both")
        elif table.loops:
            if (root := compile_loops(table, at, self._report)) is None:
                self._report.unreadable(at)  # without its loops, the flow's order means nothing
            # A step's own list may name only steps. The frames hold the whole of it.
            for step_id, compiled in steps.items():
                own = tuple(other for other in compiled.depends_on if other in steps)
                steps[step_id] = replace(compiled, depends_on=own)
        flow = Flow(table.description, steps, root)
        result = _last_step(flow) if table.result is None else table.result
        return flow, FlowExtras(result, schemas, kinds)

    def _step(self, table: StepTable, at: Location) -> Step:
        mode = table.dispatch_mode
        policy = table.collection_policy
        profile = self._written.profiles.get(table.role)
        count = profile.count if profile else 1
        if mode is None:
            has_one_target = count == 1 or table.for_each is not None
            mode = "one_to_one" if has_one_target and policy is None else "fan_out"
        policy = policy or CollectionPolicy("any" if mode == "one_to_one" else "all")
        if profile and policy.type == "quorum" and (policy.n or 0) > count:
            self._report.warning(
                "quorum_unreachable",
                (*at, "collection_policy", "n"),
                f"a run starts only {count} of this role; raise its count or lower n",
            )
        condition = table.condition
        if condition is not None:
            condition = compile_condition(condition, (*at, "condition"), self._report)
        message = table.message or table.ask or ""
        return recast(
            table,
            Step,
            message=message if isinstance(message, str) else list(map(_block, message)),
            dispatch_mode=mode,
            collection_policy=policy,
            condition=condition,
            output_format=table.output_format or (None if table.schema is None else "json"),
        )


def _format_version(definition: Definition, extension: Extension) -> int:
    messages = [step.message for flow in definition.flows.values() for step in flow.steps.values()]
    if any(has_quoted_text(template) for _, template in templates_in(messages)):
        return NEWEST_FORMAT_VERSION
    return extension.oldest_format()


def _block(block: dict[str, Any]) -> dict[str, Any]:
    path = block.get("path")
    if not isinstance(path, str) or "{{" in path:
        return block
    return block | {"path": canonical_path(path) or path}


def _mob_id(name: str) -> str:
    """The id is part of each member's peer name, which allows fewer characters than a name."""
    if not name.isascii():  # stores and servers tell teams apart by id, so keep these distinct
        letters = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
        name = f"{letters[:50] or 'team'}-{zlib.crc32(name.encode()):08x}"
    return re.sub(r"^(?![A-Za-z_])", "_", re.sub(r"[^A-Za-z0-9_-]", "_", name))


def _last_step(flow: Flow) -> str | None:
    """The only step that nothing depends on, if there is one."""
    frame = flow.frame()
    while True:
        awaited = {other for node in frame.nodes.values() for other in node.depends_on}
        ends = [node for name, node in frame.nodes.items() if name not in awaited]
        if len(ends) != 1:
            return None
        (last,) = ends
        if last.body is None:
            return last.id if last.id in flow.steps else None
        frame = last.body
