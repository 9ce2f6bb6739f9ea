"""`mobpack.toml` as it is written: every field of a definition, and shorthand.

Editors show the docstrings here, and what `key_meanings` says of each key.
"""

from typing import Any, Literal

from msgspec import field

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

Schema = str | dict[str, Any] | None
Test = Condition | str


class PackTable(Identity, frozen=True):
    """The pack's name and version, and what else goes into it."""

    include: tuple[str, ...] = ()
    dependencies: tuple[str, ...] = ()
    id: str | None = None
    orchestrator: str | Orchestrator | None = None


class ToolsTable(Tools, frozen=True):
    """What members of this profile may use."""

    comms: bool = True
    python: tuple[str, ...] = ()
    ask: bool = False
    files: bool = False


class ToolTable(ToolSettings, frozen=True):
    """A typed Python function with a docstring, which members may call."""


class ProfileTable(Profile, frozen=True):
    """A role: its model, prompt and tools."""

    model: str
    skills: tuple[str, ...] = ()
    tools: ToolsTable = ToolsTable()
    instructions: str | None = None
    count: MemberCount = 1


class StepTable(Step, frozen=True):
    """A message to the members of a role, a call to a Python tool, or a question to a person."""

    role: str = ""
    message: str | list[dict[str, Any]] | None = None  # type: ignore[assignment]
    tool: str | None = None
    arguments: dict[str, Any] | None = None
    ask: str | None = None
    for_each: str | None = None
    concurrency: Concurrency | None = None
    # None leaves these two to the role's count.
    dispatch_mode: Literal["fan_out", "one_to_one", "fan_in"] | None = None  # type: ignore[assignment]
    collection_policy: CollectionPolicy | None = None  # type: ignore[assignment]
    condition: Test | None = None  # type: ignore[assignment]
    schema: Schema = None


class LoopTable(Part, frozen=True):
    """Repeats some of the flow's steps until a condition holds."""

    steps: tuple[str, ...]
    until: Test
    max_iterations: Positive
    depends_on: tuple[str, ...] = ()
    depends_on_mode: DependsOnMode = "all"
    failure_policy: FailurePolicy = "escalate"


class FlowTable(Part, frozen=True):
    """Steps, each of which starts once those that it depends on are done."""

    description: str | None = None
    result: str | None = None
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
