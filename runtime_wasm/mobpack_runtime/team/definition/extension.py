"""`mobpack.json`: what a pack says that Meerkat has no field for."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

from msgspec import Meta, field

from mobpack_runtime.limits.definitions import (
    DEFAULT_CONCURRENCY,
    MAX_CONCURRENCY,
    MAX_ROLE_MEMBERS,
)
from mobpack_runtime.limits.pack_tools import CALL_MS, MAX_CALL_MS
from mobpack_runtime.team.definition.types import Part, Positive

FORMAT_VERSION = 1  # of a pack that needs no more, so that older runtimes read it
NEWEST_FORMAT_VERSION = 2

MemberCount = Annotated[int, Meta(ge=1, le=MAX_ROLE_MEMBERS)]
Concurrency = Annotated[int, Meta(ge=1, le=MAX_CONCURRENCY)]
StepKindName = Literal["turn", "code", "ask"]
FileCount = Literal["one", "several"]


class ProfileExtras(Part, frozen=True, forbid_unknown_fields=True):
    count: MemberCount = 1
    provider: Literal["openai-responses", "ollama"] | None = None  # Meerkat has no name for these
    python: tuple[str, ...] = ()  # names in `tools`
    ask: bool = False  # it has the tool `ask_user`
    skills_on_demand: bool = False  # its skill folders are listed in its prompt, not copied there
    files: bool = False  # it has the tools that list, read, search and write the run's files


class StepExtras(Part, frozen=True, forbid_unknown_fields=True):
    """A `turn` is a message to members. A step of any other kind has no role."""

    kind: StepKindName = "turn"  # the question of an `ask` is the step's message
    tool: str = ""
    arguments: dict[str, Any] = field(default_factory=dict)
    for_each: str | None = None  # the path of a list
    concurrency: Concurrency = DEFAULT_CONCURRENCY


PLAIN_STEP = StepExtras()


class FlowExtras(Part, frozen=True, forbid_unknown_fields=True):
    result: str | None = None  # the step whose output is the run's result
    reply_schemas: dict[str, dict[str, Any]] = field(default_factory=dict)  # by step
    steps: dict[str, StepExtras] = field(default_factory=dict)  # those that are not plain

    def step(self, name: str) -> StepExtras:
        return self.steps.get(name, PLAIN_STEP)


class ToolSettings(Part, frozen=True, forbid_unknown_fields=True):
    function: str  # FILE:NAME
    read_only: bool = False
    idempotent: bool = False
    approval: bool = False
    timeout_ms: Annotated[int, Meta(ge=1, le=MAX_CALL_MS)] = CALL_MS
    network: tuple[str, ...] = ()  # the hosts that it may reach
    secrets: tuple[str, ...] = ()  # the variables that it is given

    @property
    def path(self) -> str:
        return self.function.rpartition(":")[0]

    @property
    def name(self) -> str:
        return self.function.rpartition(":")[2]


class PythonTool(ToolSettings, frozen=True, kw_only=True):
    description: str
    input_schema: dict[str, Any]


class LockedPackage(Part, frozen=True, forbid_unknown_fields=True):
    name: str
    version: str
    files: dict[str, str]  # the SHA-256 of each wheel or source archive, by its name
    marker: str = ""  # where it is needed, if not everywhere


class SkillFolder(Part, frozen=True, forbid_unknown_fields=True):
    """A skill in the Agent Skills layout. The definition has its instructions."""

    path: str
    name: str
    description: str


class Extension(Part, frozen=True, forbid_unknown_fields=True):
    format_version: Positive
    profiles: dict[str, ProfileExtras] = field(default_factory=dict)
    flows: dict[str, FlowExtras] = field(default_factory=dict)
    tools: dict[str, PythonTool] = field(default_factory=dict)
    dependencies: tuple[str, ...] = ()
    locked: tuple[LockedPackage, ...] | None = None  # None until the dependencies are resolved
    skills: dict[str, SkillFolder] = field(default_factory=dict)  # by name in the definition
    # Stated here, since in an older pack's schema `format = "file"` means nothing.
    file_inputs: dict[str, FileCount] = field(default_factory=dict)
    attaches_files: bool = False  # a message has a `file` block

    def oldest_format(self) -> int:
        """The lowest `format_version` whose readers know all that this says."""
        if self.skills:
            return NEWEST_FORMAT_VERSION
        needs_second = (
            any(flow.steps for flow in self.flows.values())
            or any(profile.ask or profile.files for profile in self.profiles.values())
            or bool(self.file_inputs)
            or self.attaches_files
            or any(tool.network or tool.secrets for tool in self.tools.values())
        )
        return NEWEST_FORMAT_VERSION if needs_second else FORMAT_VERSION

    def has_steps_without_members(self) -> bool:
        steps = (step for flow in self.flows.values() for step in flow.steps.values())
        return any(step.kind != "turn" for step in steps)

    def code_steps(self) -> Iterator[tuple[str, str, StepExtras]]:
        """Each with its flow's name and its own."""
        for flow_id, flow in self.flows.items():
            for step_id, step in flow.steps.items():
                if step.kind == "code":
                    yield flow_id, step_id, step

    def profile(self, name: str) -> ProfileExtras:
        return self.profiles.get(name) or ProfileExtras()

    def flow(self, name: str) -> FlowExtras:
        return self.flows.get(name) or FlowExtras()
