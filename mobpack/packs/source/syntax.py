"""`mobpack.toml` as it is written: every field of a definition, and shorthand.

The docstrings and descriptions here are what editors show.
"""

from typing import Annotated, Any, Literal

from msgspec import Meta, field

from mobpack_runtime.team.definition.defaults import Budget, Compaction
from mobpack_runtime.team.definition.extension import Concurrency, MemberCount, ToolSettings
from mobpack_runtime.team.definition.manifest import Identity, Requires
from mobpack_runtime.team.definition.types import (
    CollectionPolicy,
    Condition,
    DependsOnMode,
    FailurePolicy,
    Frame,
    Orchestrator,
    Part,
    Positive,
    Profile,
    Sections,
    Step,
    Tools,
)

Schema = Annotated[
    str | dict[str, Any] | None, Meta(description="A JSON Schema: a file's path, or a table.")
]
Test = Annotated[
    Condition | str,
    Meta(description="A table, or one test such as 'steps.check.ok' or 'steps.check.score > 7'."),
]


class PackTable(Identity, frozen=True):
    """The pack's name and version, and what else goes into it."""

    include: Annotated[
        tuple[str, ...], Meta(description="More files to pack, as .gitignore patterns.")
    ] = ()
    dependencies: Annotated[
        tuple[str, ...], Meta(description="Packages for the Python tools, such as numpy>=2.")
    ] = ()
    id: str | None = None
    orchestrator: str | Orchestrator | None = None


class ToolsTable(Tools, frozen=True):
    """What members of this profile may use."""

    comms: bool = True
    python: Annotated[tuple[str, ...], Meta(description="Names in [tools].")] = ()
    ask: Annotated[bool, Meta(description="The tool ask_user, to ask a person.")] = False
    files: Annotated[bool, Meta(description="Tools to read the run's files and write to out/.")] = (
        False
    )


class ToolTable(ToolSettings, frozen=True):
    """A typed Python function with a docstring, which members may call."""


class ProfileTable(Profile, frozen=True):
    """A role: its model, prompt and tools."""

    model: Annotated[str, Meta(description="PROVIDER/MODEL, such as openai/gpt-5.5.")]
    skills: Annotated[
        tuple[str, ...], Meta(description="Prompt files, skill folders, or names in [skills].")
    ] = ()
    tools: ToolsTable = ToolsTable()
    instructions: Annotated[
        str | None, Meta(description="Prompt text, which follows the skills.")
    ] = None
    count: Annotated[MemberCount, Meta(description="How many members a run starts.")] = 1


class StepTable(Step, frozen=True):
    """A message to the members of a role, a call to a Python tool, or a question to a person."""

    role: str = ""
    message: str | list[dict[str, Any]] | None = None  # type: ignore[assignment]
    tool: Annotated[str | None, Meta(description="A name in [tools], called with no model.")] = None
    arguments: Annotated[
        dict[str, Any] | None,
        Meta(description="The tool's arguments; they may hold placeholders."),
    ] = None
    ask: Annotated[str | None, Meta(description="A question for the person who runs this.")] = None
    for_each: Annotated[
        str | None, Meta(description="The path of a list. The step runs once for each item.")
    ] = None
    concurrency: Annotated[Concurrency | None, Meta(description="How many items at once.")] = None
    # None leaves these two to the role's count.
    dispatch_mode: Literal["fan_out", "one_to_one", "fan_in"] | None = None  # type: ignore[assignment]
    collection_policy: CollectionPolicy | None = None  # type: ignore[assignment]
    condition: Test | None = None  # type: ignore[assignment]
    schema: Schema = None


class LoopTable(Part, frozen=True):
    """Repeats some of the flow's steps until a condition holds."""

    steps: Annotated[tuple[str, ...], Meta(description="The steps and inner loops to repeat.")]
    until: Test
    max_iterations: Positive
    depends_on: tuple[str, ...] = ()
    depends_on_mode: DependsOnMode = "all"
    failure_policy: FailurePolicy = "escalate"


class FlowTable(Part, frozen=True):
    """Steps, each of which starts once those that it depends on are done."""

    description: str | None = None
    result: Annotated[
        str | None, Meta(description="The step whose output is the run's result.")
    ] = None
    steps: dict[str, StepTable] = field(default_factory=dict)
    loops: dict[str, LoopTable] = field(default_factory=dict)
    root: Frame | None = None


class MobpackToml(Sections, frozen=True, kw_only=True):
    """A team of agents, as mobpack builds and runs it."""

    mobpack: PackTable
    id: str | None = None
    orchestrator: str | Orchestrator | None = None
    input_schema: Schema = None
    budget: Budget | None = None
    compaction: Compaction | None = None
    requires: Requires | None = None
    tools: dict[str, ToolTable] = field(default_factory=dict)
    profiles: dict[str, ProfileTable] = field(default_factory=dict)  # type: ignore[assignment]
    flows: dict[str, FlowTable] = field(default_factory=dict)  # type: ignore[assignment]
