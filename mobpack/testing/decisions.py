"""Decisions on a run's tool calls while it is recorded, replayed or evaluated."""

from collections import defaultdict, deque
from collections.abc import Awaitable, Collection, Sequence

import msgspec

from mobpack.testing.secrets import environment_secrets
from mobpack.tools.grants import stored_powers
from mobpack_runtime.agent.tools import Tool
from mobpack_runtime.engine.approvals import Approval, Decision
from mobpack_runtime.offline.recording import RecordedDecision, Recording, without_secrets
from mobpack_runtime.offline.replay import ReplayModel
from mobpack_runtime.runs.handle import Approver
from mobpack_runtime.team import Team
from mobpack_runtime.team.definition.powers import UNCONFINED


def decidable_tools(team: Team, allow: Collection[str], tools: Sequence[Tool] = ()) -> set[str]:
    """Anyone may have written a case, so it decides only for the pack's confined Python tools.

    A call gives only a name, so one that the shell or one of the host's `tools` has is left out.
    """
    if "python" + UNCONFINED in {*allow, *stored_powers(team)}:
        return set()
    return team.extension.tools.keys() - {"shell", *(tool.name for tool in tools)}


class CaseApprover:
    """It tries the tools that a case approves, then its recorded decisions, then the person.

    Otherwise the run parks.
    """

    def __init__(
        self,
        decidable: Collection[str],
        approved: Collection[str],
        *,
        replay: ReplayModel | None = None,
        noted_in: Recording | None = None,
        person: Approver | None = None,
    ) -> None:
        self._decidable = decidable
        self._approved = approved
        self._replay = replay
        self._noted_in = noted_in
        self._person = person
        self._secrets = environment_secrets()
        self._recorded: defaultdict[tuple[str, str], deque[Decision]] = defaultdict(deque)
        for each in replay.decisions if replay else ():
            call = self._call(each.tool, each.arguments)
            self._recorded[call].append(Decision(each.approve, each.reason))

    async def __call__(self, approval: Approval) -> Decision:
        decision = self._of_case(approval) or await self._of_person(approval)
        if self._noted_in is not None:
            noted = RecordedDecision(
                tool=approval.tool,
                arguments=approval.arguments,
                approve=decision.approve,
                reason=decision.reason,
            )
            self._noted_in.decisions.append(noted)
        return decision

    def _of_case(self, approval: Approval) -> Decision | None:
        if approval.tool not in self._decidable:
            return None
        if approval.tool in self._approved:
            return Decision(approve=True)
        if self._replay is None:
            return None
        left = self._recorded[
            self._call(approval.tool, self._replay.as_recorded(approval.arguments))
        ]
        return left.popleft() if left else None

    async def _of_person(self, approval: Approval) -> Decision:
        if self._person is None:
            raise EOFError
        said = self._person(approval)
        if isinstance(said, Awaitable):
            said = await said
        return said if isinstance(said, Decision) else Decision(said is True)

    def _call(self, tool: str, arguments: str) -> tuple[str, str]:
        """The spacing and the order of the arguments make no other call."""
        arguments = without_secrets(arguments, self._secrets)
        try:
            value = msgspec.json.decode(arguments)
            return tool, msgspec.json.encode(value, order="sorted").decode()
        except (ValueError, RecursionError):
            return tool, arguments
