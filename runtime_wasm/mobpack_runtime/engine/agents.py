"""From a profile to an agent: its system prompt, its tools and its session."""

import logging
from collections.abc import Sequence

from msgspec import Struct, structs

from mobpack_runtime.agent.service import SessionService, SessionSpec
from mobpack_runtime.agent.toolbox import Toolbox, ToolPolicy
from mobpack_runtime.agent.tools import Tool
from mobpack_runtime.engine.features import Features
from mobpack_runtime.engine.hooks import Hooks, MemberBuild, call_host
from mobpack_runtime.errors import MobError
from mobpack_runtime.messages import Message
from mobpack_runtime.state.events import MemberSpawned, ToolAccess
from mobpack_runtime.store.journal import storable
from mobpack_runtime.team import Team
from mobpack_runtime.team.definition.types import Profile

PEER_TOOLS = frozenset({"peers", "send_message", "reply_to_peer", "send_request", "send_response"})

DEFAULT_PROMPT = "You are a careful, capable member of a team. Do what you are asked."
PEER_GUIDANCE = """\
<skill name="mob-communication">
Your peers read only what you send them with the peer tools; `peers` lists them. Answer a message \
with `reply_to_peer` and a request with `send_response`. Answers reach you in a later turn, so end \
your turn once you have sent what you need. Send no thanks or acknowledgements, and do not reply \
to news of peers joining or leaving.
</skill>"""


class Agent(Struct, frozen=True):
    """The part of a member that lives only in this process. Members of one role may share one."""

    prompt: str
    toolbox: Toolbox
    toolbox_alone: Toolbox  # without the peer tools, which only distract a member that has no peer


class _SharedToolboxes(Struct, frozen=True):
    toolbox: Toolbox
    toolbox_alone: Toolbox
    tools: list[Tool]  # held so that their ids, which are in the key, stay theirs


def profile_of(team: Team, role: str) -> Profile:
    """Raises MobError, for a stored member whose role a later version of the team lacks."""
    profile = team.definition.profiles.get(role)
    if profile is None:
        raise MobError(f"the team has no profile '{role}' now", code="profile_not_found")
    return profile


class AgentBuilder:
    def __init__(
        self,
        team: Team,
        hooks: Hooks,
        sessions: SessionService,
        features: Features,
        common_tools: Sequence[Tool],
    ) -> None:
        self._team = team
        self._hooks = hooks
        self._sessions = sessions
        self._features = features
        self._common_tools = common_tools
        self._plain: dict[tuple[str, bool], Agent] = {}  # by role, and whether it is placed
        self._toolboxes: dict[object, _SharedToolboxes] = {}
        self._shared_tools: set[str] = set()
        self.has_hooks = bool(hooks.pre_build or hooks.after_create or hooks.external_tools)

    async def build(
        self,
        spawn: MemberSpawned,
        *,
        new: bool,
        reviving: bool = False,
        seed: Sequence[Message] = (),
        extra_tools: Sequence[Tool] = (),
        resume_from_role: str | None = None,
    ) -> tuple[Agent, MemberSpawned]:
        """Open the member's session. Also return `spawn` with the hook's labels.

        Raises MobpackError.
        """
        role = spawn.role
        hooks = self._hooks
        profile = profile_of(self._team, role)
        model = spawn.model or self._team.models[role]
        placed = spawn.host is not None
        agent = self._plain.get((role, placed)) or await self._plain_agent(role, placed)
        build = None
        if self.has_hooks or extra_tools or spawn.access or spawn.lineage:
            build = MemberBuild(
                identity=spawn.agent_identity,
                profile=role,
                session_id=spawn.session_id,
                model=model,
                context=spawn.context,
                reviving=not new,
                system_prompt=agent.prompt,
                tools=[*agent.toolbox.tools.values(), *extra_tools],
                labels=dict(spawn.labels),
            )
            await self._customise(build)
            spawn = structs.replace(spawn, labels=storable(build.labels, dict[str, str], "labels"))
            agent = self._agent(build.system_prompt, build.tools, role, spawn)
        host_tools = []
        if placed:
            host_tools = [name for name in agent.toolbox.tools if name not in self._shared_tools]
        await self._sessions.open(
            SessionSpec(
                session_id=spawn.session_id,
                identity=spawn.agent_identity,
                role=role,
                model=model,
                params=profile.provider_params,
                resume_overrides=profile.resume_overrides + (("model",) if spawn.model else ()),
                model_is_chosen=bool(spawn.model),
                new=new,
                reviving=reviving,
                host=spawn.host,
                host_tools=host_tools,
                seed=seed,
                resume_from_role=resume_from_role,
            )
        )
        if build is not None and hooks.after_create is not None:
            try:
                await call_host("the after-create hook", hooks.after_create(build))
            except Exception as error:
                logging.getLogger("mobpack").warning("%s", error)
        return agent, spawn

    async def _customise(self, build: MemberBuild) -> None:
        hooks = self._hooks
        if hooks.external_tools is not None:
            wanted = self._team.definition.profiles[build.profile].tools.mcp
            servers = await call_host("the external tools provider", hooks.external_tools(build))
            for server, tools in servers.items():
                if not wanted or server in wanted:
                    build.tools += tools
        if hooks.pre_build is not None:
            await call_host("the pre-build hook", hooks.pre_build(build))

    async def _plain_agent(self, role: str, placed: bool) -> Agent:
        profile = self._team.definition.profiles[role]
        tools: list[Tool] = []
        for feature in self._features:
            if feature.shared or not placed:  # a placed member's host supplies the rest
                offered = await feature.tools(role)
                if placed:
                    self._shared_tools.update(tool.name for tool in offered)
                tools += offered
        tools += self._common_tools
        for bundle in profile.tools.rust_bundles:
            if bundle not in self._hooks.tool_bundles:
                raise MobError(
                    f"profiles.{role}.tools.rust_bundles names '{bundle}', which the host program "
                    "has not registered; pass it in tool_bundles",
                    code="unknown_tool_bundle",
                )
            tools += self._hooks.tool_bundles[bundle]
        skills = self._team.prompt_skills(role)
        prompt = "\n\n".join(filter(None, skills)) or DEFAULT_PROMPT
        guidance = [feature.guidance(role) for feature in self._features]
        prompt = "\n\n".join(filter(None, [prompt, *guidance]))
        self._plain[role, placed] = self._agent(prompt, tools, role, None)
        return self._plain[role, placed]

    def forget(self) -> None:
        """The features have stopped, so their tools must be asked for again."""
        self._plain.clear()
        self._toolboxes.clear()

    def _agent(
        self, prompt: str, tools: list[Tool], role: str, spawn: MemberSpawned | None
    ) -> Agent:
        settings = self._team.definition.profiles[role].tools
        access = (spawn.access if spawn else None) or ToolAccess()
        policy = ToolPolicy(
            shown=frozenset(spawn.lineage.ceiling) if spawn and spawn.lineage else None,
            allowed=frozenset(access.value) if access.type == "allow_list" else None,
            denied=frozenset(access.value if access.type == "deny_list" else ()),
            read_only=settings.read_only or access.type == "read_only",
        )
        # Roles often have the same tools, and then share one pair of toolboxes.
        key = (policy, settings.mob, *map(id, tools))
        shared = self._toolboxes.get(key) if spawn is None else None
        if shared is None:
            toolbox = policy.apply(tools)
            alone = toolbox if settings.mob else toolbox.narrowed(None, PEER_TOOLS)
            shared = _SharedToolboxes(toolbox, alone, tools)
            if spawn is None:
                self._toolboxes[key] = shared
        return Agent(prompt, shared.toolbox, shared.toolbox_alone)


def system_prompt(agent: Agent, toolbox: Toolbox, spawn: MemberSpawned) -> str:
    if "send_message" not in toolbox.tools and not spawn.instructions:
        return agent.prompt
    parts = [agent.prompt]
    if "send_message" in toolbox.tools:
        parts += PEER_GUIDANCE, f"Your peers know you as {spawn.agent_identity}."
    return "\n\n".join([*parts, *spawn.instructions])
