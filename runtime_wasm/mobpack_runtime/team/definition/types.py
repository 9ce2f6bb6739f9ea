"""`definition.json`, field for field as Meerkat reads it."""

from typing import Annotated, Any, Literal, TypeVar

from msgspec import Meta, Struct, field

Count = Annotated[int, Meta(ge=0)]
Positive = Annotated[int, Meta(ge=1)]
Provider = Literal["anthropic", "openai", "open_a_i", "gemini", "self_hosted", "other"]
RuntimeMode = Literal["autonomous_host", "turn_driven"]
BackendKind = Literal["session", "external"]
DependsOnMode = Literal["all", "any"]
FailurePolicy = Literal["escalate", "continue"]


class Part(Struct, frozen=True, omit_defaults=True):
    """Base of every table in a definition."""


P = TypeVar("P", bound=Part)


def recast(source: Part, kind: type[P], **changes: Any) -> P:
    """A `kind` with the fields that it shares with `source`, and `changes`."""
    shared = (name for name in kind.__struct_fields__ if name in source.__struct_fields__)
    return kind(**{name: getattr(source, name) for name in shared} | changes)


class Comparison(Part, tag_field="op", frozen=True):
    path: str
    value: Any


class Eq(Comparison, tag="eq", frozen=True):
    pass


class Gt(Comparison, tag="gt", frozen=True):
    pass


class Lt(Comparison, tag="lt", frozen=True):
    pass


class In(Part, tag_field="op", tag="in", frozen=True):
    path: str
    values: list[Any]


class And(Part, tag_field="op", tag="and", frozen=True):
    exprs: "list[Condition]"


class Or(Part, tag_field="op", tag="or", frozen=True):
    exprs: "list[Condition]"


class Not(Part, tag_field="op", tag="not", frozen=True):
    expr: "Condition"


Condition = Eq | Gt | Lt | In | And | Or | Not


class CollectionPolicy(Part, frozen=True):
    type: Literal["all", "any", "quorum"]
    n: Annotated[int, Meta(ge=0, le=255)] | None = None


class Step(Part, frozen=True):
    role: str
    message: str | list[dict[str, Any]]
    depends_on: tuple[str, ...] = ()
    depends_on_mode: DependsOnMode = "all"
    dispatch_mode: Literal["fan_out", "one_to_one", "fan_in"] = "fan_out"
    collection_policy: CollectionPolicy = CollectionPolicy("all")
    condition: Condition | None = None
    branch: str | None = None
    timeout_ms: Count | None = None
    output_format: Literal["text", "json"] | None = None
    expected_schema_ref: str | None = None
    allowed_tools: tuple[str, ...] | None = None
    blocked_tools: tuple[str, ...] | None = None
    failure_policy: FailurePolicy = "escalate"


class StepNode(Part, tag_field="kind", tag="step", frozen=True):
    step_id: str
    depends_on: tuple[str, ...]
    depends_on_mode: DependsOnMode
    branch: str | None = None
    failure_policy: FailurePolicy = "escalate"

    @property
    def id(self) -> str:
        return self.step_id

    @property
    def body(self) -> None:
        return None


class LoopNode(Part, tag_field="kind", tag="repeat_until", frozen=True):
    loop_id: str
    depends_on: tuple[str, ...]
    depends_on_mode: DependsOnMode
    body: "Frame"
    until: Condition
    max_iterations: Count
    failure_policy: FailurePolicy = "escalate"

    @property
    def id(self) -> str:
        return self.loop_id

    @property
    def branch(self) -> None:
        return None


# Every kind has an `id`, a `branch`, a `body`, dependencies and a failure policy.
Node = StepNode | LoopNode


class Frame(Part, frozen=True):
    nodes: dict[str, Node]


class Flow(Part, frozen=True):
    description: str | None = None
    steps: dict[str, Step] = {}
    root: Frame | None = None

    def rivals_of(self, name: str) -> tuple[str, ...]:
        """The other steps of its branch."""
        own = self.steps[name]
        if own.branch is None:
            return ()
        return tuple(
            other
            for other, step in self.steps.items()
            if other != name and step.branch == own.branch and step.depends_on == own.depends_on
        )

    def frame(self) -> Frame:
        """The root frame. Without one, each step is a node of the same id."""
        return self.root or Frame(
            {
                name: StepNode(
                    step_id=name,
                    depends_on=s.depends_on,
                    depends_on_mode=s.depends_on_mode,
                    branch=s.branch,
                    failure_policy=s.failure_policy,
                )
                for name, s in self.steps.items()
            }
        )


class ProviderParams(Part, frozen=True, forbid_unknown_fields=True):
    temperature: float | None = None
    top_p: float | None = None
    max_output_tokens: Count | None = None
    thinking_budget_tokens: Count | None = None
    reasoning: Literal["emit", "silent", "off"] | None = None
    provider_tag: dict[str, Any] | None = None


class McpServer(Part, frozen=True, forbid_unknown_fields=True):
    name: str
    connect_timeout_secs: Count | None = None
    command: str | None = None
    args: tuple[str, ...] = ()
    env: dict[str, str] = {}
    url: str | None = None
    headers: dict[str, str] = {}
    transport: Literal["streamable-http", "sse"] | None = None
    network: tuple[str, ...] = ()  # the hosts that a pack's command may reach


class Tools(Part, frozen=True):
    comms: bool = False
    builtins: bool = False
    shell: bool = False
    memory: bool = False
    workgraph: bool = False
    schedule: bool = False
    image_generation: bool = False
    mob: bool = False
    read_only: bool = False
    mcp: tuple[str, ...] = ()
    mcp_servers: tuple[McpServer, ...] = ()
    rust_bundles: tuple[str, ...] = ()


class Profile(Part, frozen=True):
    model: str
    provider: Provider | None = None
    self_hosted_server_id: str | None = None
    skills: tuple[str, ...] = ()
    tools: Tools = Tools()
    peer_description: str = ""
    external_addressable: bool = False
    runtime_mode: RuntimeMode = "autonomous_host"
    backend: BackendKind | None = None
    output_schema: dict[str, Any] | None = None
    provider_params: ProviderParams | None = None
    image_generation_provider: Provider | None = None
    auto_compact_threshold: Positive | None = None
    resume_overrides: tuple[Literal["model", "provider", "provider_params"], ...] = ()
    max_inline_peer_notifications: int | None = None
    realm_profile: str | None = None  # read only to be refused


class InlineSkill(Part, tag_field="source", tag="inline", frozen=True):
    content: str


class PathSkill(Part, tag_field="source", tag="path", frozen=True):
    path: str


class Orchestrator(Part, frozen=True):
    profile: str


class RolePair(Part, frozen=True):
    a: str
    b: str


class Wiring(Part, frozen=True):
    auto_wire_orchestrator: bool = False
    role_wiring: tuple[RolePair, ...] = ()


class TopologyRule(Part, frozen=True):
    from_role: str
    to_role: str
    allowed: bool


class Topology(Part, frozen=True):
    mode: Literal["advisory", "strict"]
    rules: tuple[TopologyRule, ...]


class Supervisor(Part, frozen=True):
    role: str
    escalation_threshold: Count
    escalation_turn_timeout_ms: Count | None = None


class FlowLimits(Part, frozen=True):
    max_flow_duration_ms: Count | None = None
    max_step_retries: Count | None = None
    max_orphaned_turns: Count | None = None
    cancel_grace_timeout_ms: Count | None = None
    max_active_nodes: Count | None = None
    max_active_frames: Count | None = None
    max_frame_depth: Count | None = None


class SpawnPolicy(Part, frozen=True):
    mode: Literal["none", "auto"]
    profile_map: dict[str, str] = {}


class CustomModel(Part, frozen=True, forbid_unknown_fields=True):
    provider: Provider
    display_name: str | None = None
    context_window: Count | None = None
    max_output_tokens: Count | None = None
    vision: bool | None = None
    web_search: bool | None = None
    call_timeout_secs: Count | None = None


class SupervisorBridge(Part, frozen=True):
    bind_address: str | None = None
    advertised_address: str | None = None


class ExternalBackend(Part, frozen=True):
    address_base: str
    supervisor_bridge: SupervisorBridge | None = None


class Backend(Part, frozen=True):
    default: BackendKind = "session"
    external: ExternalBackend | None = None


class EventRouter(Part, frozen=True):
    buffer_size: Count = 256
    include_patterns: tuple[str, ...] | None = None
    exclude_patterns: tuple[str, ...] | None = None


class Sections(Part, frozen=True, kw_only=True):
    """The tables that every form of a definition has."""

    profiles: dict[str, Profile] = {}
    skills: dict[str, InlineSkill | PathSkill] = {}
    flows: dict[str, Flow] = {}
    wiring: Wiring = Wiring()
    topology: Topology | None = None
    supervisor: Supervisor | None = None
    limits: FlowLimits | None = None
    spawn_policy: SpawnPolicy | None = None
    models: dict[str, CustomModel] = {}
    image_generation_provider: Provider | None = None
    backend: Backend = field(default=Backend())
    event_router: EventRouter | None = None


class Definition(Sections, frozen=True):
    id: str
    orchestrator: Orchestrator | None = None
    source_identity: dict[str, Any] | None = None
