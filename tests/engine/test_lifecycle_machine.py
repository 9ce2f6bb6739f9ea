"""Random lifecycle operations, against a plain model of the roster and against replay."""

import asyncio
from unittest import mock

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

from mobpack_runtime.engine.member_specs import MemberSpec
from mobpack_runtime.errors import MobError
from mobpack_runtime.providers.scripted import reply, tool_call
from mobpack_runtime.state.log import MobLog
from tests.scenarios.world import World, flow_team, peer, profile, said, step
from tests.virtual_time import VirtualLoop, next_pass

NAMES = st.sampled_from("abcd")
ROLES = st.sampled_from(["p", "w"])
CREW = flow_team(
    {"one": step("f"), "two": step("f", after=["one"])},
    {"p": peer(), "w": profile(), "f": profile()},
)
NEXT_STATUS = {
    "stop": {"Running": "Stopped"},
    "resume": {"Stopped": "Running"},
    "complete": {"Running": "Completed"},
    "reset": dict.fromkeys(["Running", "Stopped", "Completed"], "Running"),
}


async def model(request):
    await next_pass()
    if said(request) == "hang":
        await asyncio.Event().wait()
    if said(request) == "gossip":
        return reply(*(tool_call("send_message", peer_id=name, body="psst") for name in "abcd"))
    return reply("ok", input_tokens=1)


class Lifecycle(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.patches = [
            mock.patch("mobpack_runtime.state.log.SNAPSHOT_EVENTS", 7),
            mock.patch("mobpack_runtime.engine.roster.DRAIN_SECONDS", 0.001),
        ]
        for patch in self.patches:
            patch.start()
        self.runner = asyncio.Runner(loop_factory=VirtualLoop)
        self.world = World()
        self.status = "Running"
        self.members = {}
        self.edges = set()
        self.fences = {}
        self.restart()

    def teardown(self):
        try:
            self.runner.run(self.world.stop())
        finally:
            self.runner.close()
            for patch in self.patches:
                patch.stop()

    def expect(self, allowed, operation):
        try:
            self.runner.run(operation)
        except MobError as error:
            assert not allowed, error
        else:
            assert allowed
        return allowed

    def running_with(self, *names):
        return self.status == "Running" and all(name in self.members for name in names)

    @rule()
    def restart(self):
        self.mob = self.runner.run(self.world.open(CREW, model, options={"max_sessions": 2}))

    @rule(name=NAMES, role=ROLES)
    def spawn(self, name, role):
        allowed = self.running_with() and name not in self.members
        if self.expect(allowed, self.mob.spawn(MemberSpec(name, role, {"name": name}))):
            self.members[name] = role, 0

    @rule(name=NAMES)
    def retire(self, name):
        self.expect(True, self.mob.retire_member(name))
        self.members.pop(name, None)
        self.edges = {edge for edge in self.edges if name not in edge}

    @rule(name=NAMES)
    def respawn(self, name):
        if self.expect(self.running_with(name), self.mob.respawn_member(name)):
            self.members[name] = self.members[name][0], self.members[name][1] + 1

    @rule(a=NAMES, b=NAMES, wired=st.booleans())
    def rewire(self, a, b, wired):
        change = self.mob.wire if wired else self.mob.unwire
        if self.expect(self.running_with(a, b) and a != b, change(a, b)):
            (self.edges.add if wired else self.edges.discard)(frozenset((a, b)))

    @rule(
        name=NAMES,
        text=st.sampled_from(["hi", "hang", "gossip"]),
        mode=st.sampled_from(["queue", "steer"]),
    )
    def send(self, name, text, mode):
        self.expect(self.running_with(name), self.mob.send(name, text, handling_mode=mode))

    @rule(name=NAMES, how=st.sampled_from(["force_cancel", "hard_cancel", "cancel_all_work"]))
    def cancel(self, name, how):
        allowed = self.running_with(name) if how == "cancel_all_work" else name in self.members
        self.expect(allowed, getattr(self.mob, how)(name))

    @rule(cancel=st.booleans())
    def run(self, cancel):
        async def run():
            run_id = await self.mob.start_run()
            report = await (self.mob.cancel_run if cancel else self.mob.wait_run)(run_id)
            assert report.status in (("canceled", "completed") if cancel else ("completed",))

        self.expect(self.running_with(), run())

    @rule(action=st.sampled_from(list(NEXT_STATUS)))
    def transition(self, action):
        if self.expect(self.status in NEXT_STATUS[action], getattr(self.mob, action)()):
            self.status = NEXT_STATUS[action][self.status]
            if action in ("complete", "reset"):
                self.members, self.edges = {}, set()

    @invariant()
    def the_roster_is_as_expected(self):
        found = [m for m in self.mob.list_members() if m.profile != "f"]
        assert self.mob.status == self.status
        assert {m.identity: (m.profile, m.generation) for m in found} == self.members
        assert {frozenset((m.identity, p)) for m in found for p in m.wired_to} == self.edges
        for member in found:
            assert self.mob.find_members({"name": member.identity}) == [member]
            assert member.fence_token >= self.fences.get(member.identity, 0)
            self.fences[member.identity] = member.fence_token

    @invariant()
    def replay_gives_the_live_state(self):
        async def check():
            log = self.mob.context.log
            while log.stream.committed < log.stream.head:
                await log.journal.sync()
            assert (await MobLog.open(log.journal, log.clock, "m")).state == log.state
            await self.world.store.commit([], {"mob/m/snapshot": None})
            assert (await MobLog.open(log.journal, log.clock, "m")).state == log.state

        self.runner.run(check())


TestLifecycle = Lifecycle.TestCase
TestLifecycle.settings = settings(max_examples=60, stateful_step_count=40)
