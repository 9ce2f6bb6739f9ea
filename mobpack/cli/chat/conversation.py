"""Reading messages, and seeing the run of each through."""

import asyncio
import sys
from collections import deque
from collections.abc import Awaitable, Callable, Iterator, MutableSequence
from contextlib import contextmanager, nullcontext
from functools import partial

from msgspec import structs

from mobpack.api.models import fetch_weights
from mobpack.api.runs import ResumeOptions, see_through
from mobpack.cli.asking import PlainLines, ReadLine, ask_approval, ask_question
from mobpack.cli.chat.attachments import Attachments
from mobpack.cli.chat.delivery import Delivery
from mobpack.cli.chat.earlier import earlier_messages, show_last_exchanges
from mobpack.cli.driving import explain_parking, print_result
from mobpack.cli.output import note
from mobpack.cli.progress import Milestones
from mobpack.cli.remedies import REMEDIES
from mobpack.cli.signals import ctrl_c_calls
from mobpack.remedy_tables import with_remedy
from mobpack_runtime.errors import InputError
from mobpack_runtime.mob.runtime import Runtime
from mobpack_runtime.runs.handle import RunHandle
from mobpack_runtime.runs.planning import choose_flow
from mobpack_runtime.runs.reports import RunReport
from mobpack_runtime.runs.service import RunRequest
from mobpack_runtime.state.feed import PublicEvent
from mobpack_runtime.team import Team

_FAILED = 1
_HELP = "/attach PATH adds a file to your next message, and /detach drops all files."
_PARKED = 4


class _TurnMilestones(Milestones):
    def line(self, event: PublicEvent) -> str:
        """In a chat, a run's id is of no interest."""
        return "" if event["kind"]["type"] == "flow_started" else super().line(event)


class Conversation:
    """`request` is that of every run, but for the message. Methods raise MobpackError."""

    def __init__(
        self,
        runtime: Runtime,
        team: Team,
        request: RunRequest,
        *,
        attachments: Attachments,
        delivery: Delivery,
        is_kept: bool,
    ) -> None:
        self._runtime = runtime
        self._team = team
        self._request = request
        self._attachments = attachments
        self._delivery = delivery
        self._is_kept = is_kept
        self._input_name = _input_for_messages(team, request)
        self._is_at_terminal = all(each and each.isatty() for each in (sys.stdin, sys.stderr))
        self._read_line: ReadLine = PlainLines().read
        self._read_message: Callable[[], Awaitable[str]] = partial(self._read_line, "")
        self._stop = asyncio.Event()
        self._exit_status = 0

    async def hold(self) -> int:
        """Until the input ends. Return the exit status."""
        self._check_can_run()
        await fetch_weights(self._team, self._request.model)
        mob = await self._runtime.open_mob(self._team, self._request.mob)
        unfinished = (await self._runtime.look_at(mob.id)).unfinished_runs()
        if self._is_at_terminal:
            await self._greet(mob.id)
        stop_turn = partial(asyncio.get_running_loop().call_soon_threadsafe, self._stop.set)
        with ctrl_c_calls(stop_turn) if self._is_at_terminal else nullcontext():
            for run_id in unfinished:
                await self._finish(run_id)
            while self._exit_status != _PARKED:
                try:
                    message = await self._read_message()
                except EOFError:
                    break
                if message.strip():
                    await self._obey(message)
        return self._exit_status

    def _check_can_run(self) -> None:
        """Before anything is typed or stored."""
        team = self._team
        self._runtime.check_team(team)
        flow_id = choose_flow(team, self._request.flow)
        roles = set(team.definition.profiles)
        if flow_id is not None:
            roles &= {step.role for step in team.definition.flows[flow_id].steps.values()}
        self._runtime.setup.check_models(team, roles, self._request.model)

    async def _greet(self, mob_id: str) -> None:
        from mobpack.cli.chat.editing import EditedLines

        earlier = await earlier_messages(self._runtime, mob_id, self._input_name)
        lines = EditedLines([said.text for said in earlier])
        self._read_line = lines.read
        self._read_message = lines.message
        note(f"Chatting with {self._team.name}. Ctrl-C stops a turn, and Ctrl-D leaves.")
        note(_HELP)
        if flow_id := choose_flow(self._team, self._request.flow):
            note(f"Each message runs the flow {flow_id}, as its input {self._input_name}.")
        if not self._is_kept:
            note("Nothing is stored. To carry a chat on later, start it with --mob NAME.")
        if earlier:
            await show_last_exchanges(self._runtime, earlier)

    async def _finish(self, run_id: str) -> None:
        if self._exit_status == _PARKED:
            return
        self._stop.clear()
        if run := await self._runtime.runs.resume(run_id, subscribe=True):
            await self._take_turn(run)
        else:
            await self._show_end(await self._runtime.runs.get(run_id), shown=deque())

    async def _obey(self, line: str) -> None:
        """At a terminal, a line that is refused does not end the chat."""
        run = None
        try:
            match line.split(maxsplit=1):
                case ["/attach", *typed]:
                    note(f"Attached {self._attachments.attach(''.join(typed))}")
                case ["/detach"]:
                    self._attachments.clear()
                    note("No file is attached.")
                case ["/help"] if self._is_at_terminal:
                    note(_HELP)
                case _:
                    run = await self._start(line)
        except InputError as error:
            if not self._is_at_terminal:
                raise
            note(f"error: {_explain_in_chat(error)}")
        if run is not None:
            await self._take_turn(run)

    async def _start(self, message: str) -> RunHandle:
        params = {**(self._request.params or {}), self._input_name: message}
        request = structs.replace(
            self._request, params=params, files=self._attachments.for_message()
        )
        self._stop.clear()
        run = await self._runtime.runs.start(self._team, request, subscribe=True)
        self._attachments.mark_sent()
        return run

    async def _take_turn(self, run: RunHandle) -> None:
        last_shown: deque[str] = deque(maxlen=1)
        stopping = asyncio.create_task(self._cancel_when_asked(run.run_id))
        try:
            with self._display(last_shown) as options:
                report = await see_through(run, options)
        finally:
            stopping.cancel()
        await self._show_end(report, last_shown)

    async def _cancel_when_asked(self, run_id: str) -> None:
        await self._stop.wait()
        await self._runtime.runs.cancel(run_id)

    @contextmanager
    def _display(self, shown: MutableSequence[str]) -> Iterator[ResumeOptions]:
        milestones = _TurnMilestones()
        if not (sys.stderr and sys.stderr.isatty()):
            yield {
                "on_event": milestones.print,
                "brief": True,
                "approve": partial(ask_approval, read_line=self._read_line),
                "ask": partial(ask_question, read_line=self._read_line),
            }
            return
        from mobpack.cli.live import LiveView

        with LiveView(milestones.line, shown.append, only_lead=True) as view:
            yield {
                "on_event": view.show,
                "brief": True,
                "approve": partial(view.ask_approval, read_line=self._read_line),
                "ask": partial(view.ask_question, read_line=self._read_line),
            }

    async def _show_end(self, report: RunReport, shown: deque[str]) -> None:
        if report.status == "canceled":
            note("Stopped.")
            return
        print_result(report, shown)
        if report.files and not await self._delivery.hand_over(self._runtime, report):
            self._note_failure()
        for warning in report.warnings:
            note(f"warning: {warning.message}")
        if report.status == "parked":
            self._exit_status = _PARKED
            if self._is_kept:
                note("The question waits, and is asked again when this chat goes on.")
                explain_parking(report)
            else:
                note("The input ended before the question had an answer.")
        elif report.error is not None:
            note(f"error: {report.error.message}")
            self._note_failure()

    def _note_failure(self) -> None:
        """At a terminal, the person has seen it."""
        if not self._is_at_terminal:
            self._exit_status = _FAILED


def _explain_in_chat(error: InputError) -> str:
    return with_remedy({**REMEDIES, "no_file": "Type /attach PATH."}, error)


def _input_for_messages(team: Team, request: RunRequest) -> str:
    """`prompt`, unless the team has no such input and lacks just one text."""
    schema = team.input_schema or {}
    properties = schema.get("properties", {})
    lacking = [
        name
        for name in schema.get("required", properties)
        if name not in (request.params or {})
        if isinstance(about := properties.get(name), dict)
        if about.get("type") == "string" and about.get("format") != "file"
    ]
    return lacking[0] if len(lacking) == 1 and "prompt" not in properties else "prompt"
