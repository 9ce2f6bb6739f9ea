"""The tool with which a member asks a person."""

from collections.abc import Sequence

import msgspec

from mobpack_runtime.agent.tools import CallContext, Tool
from mobpack_runtime.agent.typed_tools import Arguments, typed_tool
from mobpack_runtime.engine.content import check_text
from mobpack_runtime.engine.context import MobContext
from mobpack_runtime.engine.features import Feature
from mobpack_runtime.state.events import QuestionAsked


class Ask(Arguments, frozen=True):
    question: str
    choices: list[str] = []


class AskTool(Feature):
    shared = True

    def __init__(self, mob: MobContext) -> None:
        self._mob = mob

    async def tools(self, role: str) -> Sequence[Tool]:
        if not self._mob.team.extension.profile(role).ask:
            return ()
        return [typed_tool(self.ask_user, Ask, journaled=False, read_only=True, delegates=True)]

    async def ask_user(self, args: Ask, call: CallContext) -> object:
        """Ask the person who started this work, and wait for the answer. Ask only what you cannot
        find out yourself. With choices, the answer is one of them."""
        mob = self._mob
        check_text("".join([args.question, *args.choices]), mob.limits)
        schema = {"type": "string", "enum": args.choices} if args.choices else None
        question = QuestionAsked(call.identity, call.key, args.question, schema)
        patience = mob.budgets.limits_of(mob.members.budget_of(call.identity)).approval_seconds
        answer = await mob.questions.ask(mob.log, question, patience)
        return msgspec.json.decode(answer.text)
