"""What stands between a source folder and a pack that Meerkat runs as meant."""

import codecs
import re
from collections.abc import Iterator, Mapping

from mobpack.packs.source.reading import Source
from mobpack.packs.source.skills import SKILL_FILE
from mobpack_runtime.team import Team
from mobpack_runtime.team.definition.defaults import Compaction
from mobpack_runtime.team.definition.diagnostics import spell
from mobpack_runtime.team.definition.layout import DEFINITION, INPUT_SCHEMA, MOBPACK_TOML
from mobpack_runtime.team.definition.models import split_model
from mobpack_runtime.team.definition.references import has_quoted_text, parse_template
from mobpack_runtime.team.definition.team_checks import NAME_PATTERN
from mobpack_runtime.team.definition.types import Flow, Node, PathSkill, Step
from mobpack_runtime.team.definition.walking import frames_of, steps_of
from mobpack_runtime.team.files import is_inline

_LONGEST_CHAIN = 32
_ADAPTIVE_SCHEMA = "adaptive/layer-decision.schema.json"
_CAPABILITIES_MET = ("core", "skills", "hooks", "adaptive_flow", "comms", "mcp", "rpc")
# Meerkat 0.8.26 knows the provider of these models alone.
_CATALOGUE = (
    r"claude-(fable-5|haiku-4-5(-20251001)?|opus-(4-[578]|5)|sonnet-4-[56])"
    r"|gemini-(3\.1-(flash-lite|pro)-preview|3\.5-flash)"
    r"|gpt-(5\.3-codex|5\.4(-mini)?|5\.5(-pro)?|5\.6(-luna|-sol|-terra)?|realtime-2)"
)


def meerkat_obstacles(source: Source) -> list[str]:
    """Each thing that the team relies on and Meerkat would ignore or refuse."""
    team = source.team
    found = [*_in_files(source), *_in_profiles(team), *_in_steps(team)]
    found += [
        f"{spell(('tools', name))}: Meerkat does not run Python tools"
        for name in team.extension.tools
    ]
    found += [
        f"{spell(('input_schema', 'properties', name))}: Meerkat takes no file as an input"
        for name in team.extension.file_inputs
    ]
    found += [
        f"{spell(('profiles', name))}: Meerkat does not hold {server.name} to its network"
        for name, profile in team.definition.profiles.items()
        for server in profile.tools.mcp_servers
        if server.network
    ]
    if team.extension.dependencies:
        found.append("mobpack.dependencies: Meerkat does not install them")
    if source.form == MOBPACK_TOML:  # Meerkat's own forms mean to it what they always did
        found += [
            f"profiles.{name}.tools.comms: Meerkat cannot start a member without it"
            for name, profile in team.definition.profiles.items()
            if not profile.tools.comms
        ]
    for name, flow in team.definition.flows.items():
        at = spell(("flows", name))
        extras = team.extension.flow(name)
        found += [
            f"{spell(('flows', name, 'steps', step, 'schema'))}: Meerkat would not check replies"
            for step in extras.reply_schemas
        ]
        for step_id, step in extras.steps.items():
            step_at = spell(("flows", name, "steps", step_id))
            if step.kind != "turn":
                key = "tool" if step.kind == "code" else "ask"
                found.append(f"{step_at}.{key}: Meerkat has only steps that members answer")
            if step.for_each is not None:
                found.append(f"{step_at}.for_each: Meerkat runs a step once")
        # Meerkat's result holds every output of the root frame, so any other is lost.
        at_root = {node.id for node in flow.frame().nodes.values() if node.body is None}
        if extras.result is not None and extras.result not in at_root:
            found.append(f"{at}.result: Meerkat leaves steps inside a loop out of a run's result")
        if _longest_chain(flow) > _LONGEST_CHAIN:
            found.append(f"{at}: Meerkat refuses a chain of more than {_LONGEST_CHAIN} steps")
    return found


def _in_files(source: Source) -> Iterator[str]:
    team = source.team
    for path in sorted({DEFINITION, INPUT_SCHEMA}.intersection(source.referenced)):
        if (source.folder / path).read_bytes().startswith(codecs.BOM_UTF8):
            yield f"{path}: Meerkat refuses JSON that starts with a byte order mark"
    if not re.fullmatch(NAME_PATTERN, team.definition.id):
        yield "id: Meerkat allows only ASCII letters, digits, _ and - in it"
    for needed in source.manifest.requires.capabilities:
        if needed not in _CAPABILITIES_MET:
            yield f"requires.capabilities: Meerkat refuses to run a pack that requires {needed}"
    if source.manifest.adaptive and not (source.folder / _ADAPTIVE_SCHEMA).is_file():
        yield "adaptive: only Meerkat's own `pack` can complete an adaptive pack"
    if team.defaults.budget.max_cost_usd is not None:
        yield "budget.max_cost_usd: Meerkat has no limit on cost"
    if team.defaults.compaction != Compaction():
        yield "compaction: Meerkat refuses to run a pack that sets it"
    for name, skill in team.definition.skills.items():
        if isinstance(skill, PathSkill) and not (
            skill.path.startswith("skills/") and skill.path in source.referenced
        ):
            yield f"{spell(('skills', name))}: Meerkat needs the exact path of a file under skills/"
    for path in sorted({folder.path for folder in team.extension.skills.values()}):
        if any(each.name != SKILL_FILE for each in (source.folder / path).glob("[!.]*")):
            yield f"{path}: Meerkat gives a member only the {SKILL_FILE} of a skill, not its files"


def _in_profiles(team: Team) -> Iterator[str]:
    for name, profile in team.definition.profiles.items():
        at = spell(("profiles", name))
        extras = team.extension.profile(name)
        if extras.count > 1:
            yield f"{at}.count: Meerkat starts one member of each role"
        if extras.ask:
            yield f"{at}.tools.ask: Meerkat has no tool ask_user"
        if extras.files:
            yield f"{at}.tools.files: Meerkat has no tools for a run's files"
        if extras.skills_on_demand:
            yield f"{at}.skills: Meerkat puts every skill in the prompt, and loads none on demand"
        if extras.provider:
            yield f"{at}.model: Meerkat has no provider {extras.provider}"
        elif re.fullmatch(_CATALOGUE, profile.model):
            owner = split_model(profile.model)[0]
            if not team.models[name].startswith(f"{owner}/"):
                yield f"{at}.model: Meerkat gets {profile.model} only from {owner}"
        elif not profile.provider and profile.model not in team.definition.models:
            yield f"{at}.model: Meerkat does not know {profile.model!r}; state its provider"


def _in_steps(team: Team) -> Iterator[str]:
    for location, step in steps_of(team.definition):
        at = spell(location[1:])
        if step.expected_schema_ref and not is_inline(step.expected_schema_ref):
            yield f"{at}.expected_schema_ref: Meerkat would read it from the host, not the pack"
        blocks = [{"text": step.message}] if isinstance(step.message, str) else step.message
        if any(block.get("type") == "file" for block in blocks):
            yield f"{at}.message: Meerkat has no file block"
        elif any(block.get("path") for block in blocks):
            yield f"{at}.message: Meerkat takes an image as inline data, not by its path"
        texts = [block["text"] for block in blocks if block.get("type", "text") == "text"]
        parts = [part for text in texts for part in parse_template(text)]
        if any(map(has_quoted_text, texts)):
            yield f"{at}.message: Meerkat takes only a path in a placeholder, not quoted text"
        elif any(isinstance(part, str) and "}}" in part for part in parts):
            yield f"{at}.message: Meerkat refuses a }}}} that closes no placeholder"


def _longest_chain(flow: Flow) -> int:
    """Counted only a little past Meerkat's limit."""
    longest = 0
    graphs: list[Mapping[str, Step | Node]] = [flow.steps]
    for nodes in graphs + [placed.frame.nodes for placed in frames_of(flow)]:
        layer = set(nodes)
        length = 0
        while layer and length <= _LONGEST_CHAIN:
            layer = {other for name in layer for other in nodes[name].depends_on}
            length += 1
        longest = max(longest, length)
    return longest
