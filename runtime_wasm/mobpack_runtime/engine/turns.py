"""What a member is given for one turn: its messages, prompt, tools and limits."""

from collections.abc import Awaitable
from typing import Any

from msgspec import structs

from mobpack_runtime.agent.service import TurnRequest, TurnResult
from mobpack_runtime.engine.agents import Agent, system_prompt
from mobpack_runtime.engine.budgets import Budgets
from mobpack_runtime.engine.features import Features
from mobpack_runtime.messages import Message
from mobpack_runtime.ports import Span, Tracer
from mobpack_runtime.state.events import MemberSpawned, TurnOptions, WorkQueued
from mobpack_runtime.state.log import MobLog
from mobpack_runtime.state.mob_state import Member
from mobpack_runtime.team import Team
from mobpack_runtime.team.definition.defaults import Compaction

_NO_OPTIONS = TurnOptions()
_ANSWERING_TOOLS = (
    "send_message",
    "reply_to_peer",
    "send_request",
    "send_response",
    "conclude_objective",
)
_PEERS_NAMED_BY_DEFAULT = 50
_SHARE_OF_CONTEXT_WINDOW = 0.8


class TurnPlanner:
    def __init__(
        self,
        team: Team,
        log: MobLog,
        budgets: Budgets,
        model: str | None,
        features: Features,
    ) -> None:
        self._team = team
        self._log = log
        self._budgets = budgets
        self._model = model
        self._features = features
        self._compaction: dict[str, Compaction] = {}

    def news(self, member: Member) -> int:
        """Store a notice of the peers that joined or left, and return its number or 0."""
        if not member.peer_news:
            return 0
        profiles = self._team.definition.profiles
        profile = profiles.get(member.spawn.role)
        if profile is None:
            return 0
        most = profile.max_inline_peer_notifications
        most = _PEERS_NAMED_BY_DEFAULT if most is None else most
        is_unlimited = most == -1
        too_many_peers = not is_unlimited and (most == 0 or len(member.wired) > most)
        if not profile.tools.comms or too_many_peers:
            return 0
        lines = ["[Peer news]"]
        for peer, joined in sorted(member.peer_news.items()):
            if joined:
                role = self._log.state.members[peer].spawn.role
                about = profiles[role].peer_description if role in profiles else ""
                lines.append(f"{peer} ({role}) joined. {about}".strip())
            else:
                lines.append(f"{peer} left.")
        return self._log.messages.keep(Message.user("\n".join(lines)))

    async def request(self, member: Member, agent: Agent) -> TurnRequest:
        spawn = member.spawn
        lead = member.lead
        team = self._team
        assert lead is not None
        numbers = [work.message for work in member.turn]
        inputs = await self._log.messages.fetch([member.news, *numbers] if member.news else numbers)
        options = lead.options or _NO_OPTIONS
        toolbox = agent.toolbox if member.has_had_peers else agent.toolbox_alone
        if options.allowed_tools is not None or options.blocked_tools:
            toolbox = toolbox.narrowed(options.allowed_tools, options.blocked_tools or ())
        chain = self._budgets.chain(lead.budget)
        limits = self._budgets.limits(chain)
        profile = team.definition.profiles[spawn.role]
        custom = team.definition.models.get(profile.model)
        system = system_prompt(agent, toolbox, spawn)
        for feature in self._features.with_turn_notes:
            if note := await feature.turn_note(spawn.agent_identity):
                system += "\n\n" + note
        return TurnRequest(
            session_id=spawn.session_id,
            turn_id=str(member.turn_id),
            inputs=inputs,
            system=system,
            toolbox=toolbox,
            model=(chain[-1].budget.model if chain else None) or self._model,
            output_schema=_output_schema(options.output_schema, profile.output_schema),
            max_output_tokens=team.defaults.max_tokens
            or (custom.max_output_tokens if custom else None),
            compaction=self._compaction.get(spawn.role) or self._compaction_of(spawn.role),
            limits=limits,
            fresh=options.fresh,
            owes_answer=self._owes_answer(lead),
            # A step's output is its reply, so no tool can stand in for that.
            answering_tools=() if lead.kind == "step" else _ANSWERING_TOOLS,
        )

    def _owes_answer(self, work: WorkQueued) -> bool:
        if work.kind == "peer":  # a lead's last word is its run's result
            run = self._log.state.runs.get(work.budget)
            return run is not None and run.start.lead == work.agent_identity
        return work.kind != "kickoff" and not (work.options and work.options.is_notice)

    def _compaction_of(self, role: str) -> Compaction:
        definition = self._team.definition
        settings = self._team.defaults.compaction
        profile = definition.profiles[role]
        threshold = profile.auto_compact_threshold or settings.auto_compact_threshold
        custom = definition.models.get(profile.model)
        if not threshold and custom and custom.context_window:
            threshold = int(custom.context_window * _SHARE_OF_CONTEXT_WINDOW)
        if threshold:
            settings = structs.replace(settings, auto_compact_threshold=threshold)
        self._compaction[role] = settings
        return settings


def _output_schema(
    of_step: dict[str, Any] | None, of_profile: dict[str, Any] | None
) -> dict[str, Any] | None:
    """A step's `{}` only asks for JSON, so the profile's schema says more."""
    if of_step:
        return of_step
    return of_profile or of_step


async def traced_turn(
    tracer: Tracer,
    spawn: MemberSpawned,
    request: TurnRequest,
    parent: Span | None,
    running: Awaitable[TurnResult],
) -> TurnResult:
    attributes = {
        "gen_ai.operation.name": "invoke_agent",
        "gen_ai.agent.name": spawn.role,
        "gen_ai.agent.id": spawn.agent_identity,
        "gen_ai.conversation.id": spawn.session_id,
    }
    request.span = span = tracer.span(f"invoke_agent {spawn.role}", attributes, parent)
    status = "interrupted"
    try:
        result = await running
        status = result.status
        return result
    finally:
        span.end(error=None if status == "completed" else status)
