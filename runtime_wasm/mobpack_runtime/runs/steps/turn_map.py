"""The map whose items members answer.

It has a member of its own for each item that may be under way at once. A member takes one item
after another, each in a conversation that holds nothing else.
"""

import re
from functools import partial
from itertools import cycle

from mobpack_runtime.engine.member_specs import FLOW_PREFIX, MemberSpec
from mobpack_runtime.errors import InputError, MobpackError, StoreError
from mobpack_runtime.messages import Message
from mobpack_runtime.runs.steps.items import Batch, ItemSteps
from mobpack_runtime.runs.steps.to_members import (
    fault_of,
    render_message,
    topology_admits,
    turn_options,
    wants_json,
)
from mobpack_runtime.state import events as ev


class _Turns(Batch):
    def open(self) -> None:
        run = self.run
        if not topology_admits(run, self.step):
            return
        self.is_json = wants_json(run, self.name)
        self._options = turn_options(run, self.name, fresh=True)
        self._idle: list[str] = []
        followed = self.follow()
        for started in followed:
            run.mob.members.watch(started.work_ref, partial(self._turn_ended, started))
        wanted = self.width
        self.width = len(followed)
        busy = {started.agent_identity for started in followed}
        self._is_staffed = False
        run.in_background(self._staff(wanted, busy))

    async def _staff(self, wanted: int, busy: set[str]) -> None:
        members = self.run.mob.members
        role = self.step.role
        stem = f"{FLOW_PREFIX}{role}_{re.sub('[^A-Za-z0-9]', '-', self.name)[:60]}"
        names = [f"{stem}-{number}" for number in range(1, wanted + len(busy) + 1)]
        free_names = [name for name in names if name not in busy][: max(wanted - len(busy), 0)]
        with self.run.calling():
            try:
                for name, host in zip(free_names, cycle(self._hosts()), strict=False):
                    spec = MemberSpec(name, role, runtime_mode="turn_driven", placement=host)
                    await members.spawn(spec, kickoff=False, serves_map=True, exist_ok=True)
            except StoreError:
                raise
            except MobpackError as error:
                self._is_staffed = True
                self.give_up(f"no member could take them: {error}")
                return
            self._idle += reversed(free_names)
            self.width += len(free_names)
            self._is_staffed = True
            self.fill()

    def _hosts(self) -> list[str | None]:
        """Those that the mob uses, if this role is placed."""
        mob = self.run.mob
        if not any(member.spawn.host for member in mob.members.runnable(self.step.role)):
            return [None]
        hosts = (member.spawn.host for member in mob.state.members.values())
        return list(dict.fromkeys(host for host in hosts if host))

    def fill(self) -> None:
        if self._is_staffed:
            super().fill()

    def start_item(self, index: int, attempt: int) -> None:
        run = self.run
        members = run.mob.members
        identity = self._idle[-1]
        try:
            message = render_message(run, self.values, self.step, self.item(index))
            member = members.get(identity)
            work_ref = members.admit(member, message, "step", run.id, options=self._options)
        except InputError as error:
            self.fail(index, attempt, str(error), may_pass=False)
            return
        self._idle.pop()
        started = ev.ItemStarted(*self.at, index, attempt, identity, work_ref)
        run.record(started)
        members.watch(work_ref, partial(self._turn_ended, started))
        if span := self.span_of(index):
            run.mob.spans[work_ref] = span

    def _turn_ended(
        self, started: ev.ItemStarted, ended: ev.WorkFinished, reply: Message | None
    ) -> None:
        if not self.run.is_open():
            return
        worker = self.run.mob.state.members[started.agent_identity]
        if worker.retiring:
            self.width -= 1
            self.reason_for_the_rest = "the members that took them were retired"
        else:
            self._idle.append(started.agent_identity)
        text = reply.text if reply else ""
        if fault := fault_of(ended, text, is_json=self.is_json):
            may_pass = fault.may_pass and not worker.retiring
            self.fail(started.index, started.attempt, fault.reason, may_pass=may_pass)
        else:
            self.complete(started.index, ended.reply, text)


class TurnMaps(ItemSteps):
    batch = _Turns
