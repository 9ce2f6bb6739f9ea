"""The step that calls one of the pack's Python tools, once or for each item, with no model."""

import msgspec

from mobpack_runtime.agent.tools import CallContext, Tool, ToolError, files_for, parse_arguments
from mobpack_runtime.agent.tracing import tool_attributes
from mobpack_runtime.errors import InputError, MobpackError, StoreError
from mobpack_runtime.limits.pack_tools import MAX_PROCESSES
from mobpack_runtime.messages import Message, ToolCall
from mobpack_runtime.runs.steps.items import Batch, ItemSteps
from mobpack_runtime.schemas import schema_errors
from mobpack_runtime.state import events as ev
from mobpack_runtime.state.mob_state import item_id
from mobpack_runtime.store.journal import check_depth, encode

_OUTCOME_UNKNOWN = (
    "the process stopped during this call, which may have taken effect (outcome_unknown); check, "
    "and then retry the run"
)


class _Calls(Batch):
    _tool: Tool

    def open(self) -> None:
        # One that only waited for a process would count as begun after a crash.
        self.width = min(self.width, MAX_PROCESSES)
        self.run.in_background(self._find_tool())

    async def _find_tool(self) -> None:
        with self.run.calling():
            try:
                self._tool = await self._tool_of_pack()
            except StoreError:
                raise
            except MobpackError as error:
                self.give_up(str(error))
                return
            self._go_on()

    async def _tool_of_pack(self) -> Tool:
        for feature in self.run.mob.features:
            if tool := await feature.tool_for_step(self.extras.tool):
                return tool
        raise ToolError(f"nothing here can run the Python tool '{self.extras.tool}'")

    def _go_on(self) -> None:
        interrupted = self.follow()
        for started in interrupted:
            if self._tool.may_repeat:
                self.start_item(started.index, started.attempt)
            else:
                self.fail(started.index, started.attempt, _OUTCOME_UNKNOWN, may_pass=False)
        if self._tool.may_repeat or not interrupted:
            self.fill()

    def start_item(self, index: int, attempt: int) -> None:
        self.run.in_background(self._do(index, attempt))

    async def _do(self, index: int, attempt: int) -> None:
        run = self.run
        try:
            call = self._call_for(index)
            arguments = parse_arguments(self._tool, call)
            await self._get_approval(call)
        except (InputError, ToolError) as error:
            self.fail(index, attempt, str(error), may_pass=False)
            return
        with run.calling():
            run.record(ev.ItemStarted(*self.at, index, attempt))
            await run.mob.log.journal.sync()
            try:
                context = self._context_for(call)
                text = self._checked(await self._run_tool(index, call, arguments, context))
                if context.files is not None:
                    await context.files.commit()
            except StoreError:
                raise
            except MobpackError as error:
                self.fail(index, attempt, str(error), may_pass=self._tool.may_repeat)
            else:
                self.complete(index, run.mob.log.messages.keep(Message.user(text)), text)

    def _call_for(self, index: int) -> ToolCall:
        most = self.run.limits.max_message_chars
        arguments = self.values.fill(self.extras.arguments, most, self.item(index))
        key = item_id(self.items.begun, index)
        return ToolCall(key, self._tool.name, encode(arguments).decode())

    async def _get_approval(self, call: ToolCall) -> None:
        run = self.run
        if self._tool.approval:
            request = ev.ApprovalRequested(self.name, call.id, call.name, call.arguments, run.id)
            decided = await run.mob.approvals.ask(run.mob.log, request, run.limits.approval_seconds)
            if not decided.approved:
                raise ToolError(f"a person said no. {decided.reason}".strip(), code="denied")

    def _context_for(self, call: ToolCall) -> CallContext:
        mob = self.run.mob
        files = files_for(self._tool, lambda: mob.files.of_work(self.run.id))
        return CallContext(call.id, mob.id, identity=self.name, permitted=(), files=files)

    async def _run_tool(
        self, index: int, call: ToolCall, arguments: object, context: CallContext
    ) -> object:
        mob = self.run.mob
        if mob.setup.tracer is None:
            return await self._tool.run(arguments, context)
        attributes = tool_attributes(call)
        span = mob.setup.tracer.span(f"execute_tool {call.name}", attributes, self.span_of(index))
        error: str | None = "tool_error"
        try:
            result = await self._tool.run(arguments, context)
            error = None
            return result
        finally:
            span.end(error=error)

    def _checked(self, result: object) -> str:
        """The result as JSON. Raises ToolError."""
        text = encode(result).decode()
        try:
            value = msgspec.json.decode(text)
            check_depth(value)
        except (msgspec.DecodeError, RecursionError) as error:
            raise ToolError(f"its result is not JSON, which has no NaN: {error}") from None
        schema = self.run.extras.reply_schemas.get(self.name)
        if schema and (problems := schema_errors(schema, value)):
            raise ToolError(f"its result does not fit the step's schema: {'; '.join(problems)}")
        return text


class CodeSteps(ItemSteps):
    batch = _Calls
