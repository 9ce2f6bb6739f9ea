"""The scheduler against a naive interpreter, on random flows, with restarts at random points."""

import asyncio
from collections import Counter, defaultdict
from itertools import count

from hypothesis import given, settings
from hypothesis import strategies as st

from mobpack_runtime.errors import ModelError
from tests.scenarios.test_flows import eq, loop, node
from tests.scenarios.world import World, flow_team, kinds, profile, said, step
from tests.virtual_time import next_pass, run_on_virtual_time

NEVER, ALWAYS = {"op": "or", "exprs": []}, {"op": "and", "exprs": []}


@st.composite
def frames(draw, names, steps, depth=0):
    """Each step's message says what it does: succeed, or fail."""
    nodes = {}

    def add_step(after, **more):
        name = f"s{next(names)}"
        guard = draw(st.sampled_from([ALWAYS, ALWAYS, ALWAYS, NEVER]))
        fate = draw(st.sampled_from(["ok", "ok", "ok", "fail"]))
        steps[name] = step(name, fate, condition=guard)
        nodes[name] = node(name, *after, **more)

    for _ in range(draw(st.integers(1, 4))):
        after = (
            draw(st.lists(st.sampled_from(list(nodes)), max_size=3, unique=True)) if nodes else []
        )
        policy = draw(st.sampled_from(["escalate", "continue", "continue"]))
        mode = draw(st.sampled_from(["all", "any"]))
        kind = draw(st.sampled_from(["step", "step", "branch", "loop"][: 4 if depth < 2 else 3]))
        if kind == "loop":
            name, known = f"l{next(names)}", set(steps)
            body = draw(frames(names, steps, depth + 1))
            own = [n for n in body if n in steps and n not in known]
            until = eq(f"steps.{own[0]}", "2") if own else draw(st.sampled_from([ALWAYS, NEVER]))
            nodes[name] = loop(name, body, until, draw(st.integers(1, 3)), after)
            nodes[name].update(depends_on_mode=mode, failure_policy=policy)
        else:
            group = f"g{next(names)}" if kind == "branch" else None
            for _ in range(2 if group else 1):
                add_step(after, mode=mode, failure_policy=policy, branch=group)
    return nodes


@st.composite
def flows(draw):
    steps = {}
    return draw(frames(count(), steps)), steps


def interpret(nodes, steps, calls, ends, newest):
    """One node at a time, in declared order. A step answers with how often it has been asked."""
    status, won, verdict = {}, set(), "completed"
    for name, spec in nodes.items():
        needs = defaultdict(list)  # of the steps of one branch, any one will do
        for other in spec["depends_on"]:
            needs[nodes[other].get("branch") or other].append(status[other] == "completed")
        done = [any(alternatives) for alternatives in needs.values()]
        ready = not done or (all if spec["depends_on_mode"] == "all" else any)(done)
        if spec["kind"] == "step":
            if not ready or spec["branch"] in won or steps[name]["condition"] == NEVER:
                status[name] = "skipped"
            else:
                calls[name] += 1
                status[name] = "completed" if steps[name]["message"] == "ok" else "failed"
            if status[name] == "completed":
                newest[name] = str(calls[name])
                won |= {spec["branch"]} - {None}
            ends[name, status[name]] += 1
        else:
            status[name] = "failed" if ready else "skipped"
            for _ in range(spec["max_iterations"] if ready else 0):
                if interpret(spec["body"]["nodes"], steps, calls, ends, newest) == "failed":
                    break
                until = spec["until"]
                if until == ALWAYS or newest.get(until.get("path", "")[6:]) == "2":
                    status[name] = "completed"
                    break
        if status[name] == "failed" and spec["failure_policy"] == "escalate":
            verdict = "failed"
    return verdict


@settings(max_examples=150)
@given(
    flows(),
    st.lists(st.integers(0, 5), min_size=1, max_size=5),
    st.sets(st.integers(1, 12), max_size=3),
    st.fixed_dictionaries(
        {"max_active_nodes": st.integers(0, 2), "max_active_frames": st.integers(0, 2)}
    ),
)
def test_the_scheduler_agrees_with_a_naive_interpreter(flow, delays, restarts, limits):
    nodes, steps = flow
    crew = flow_team(steps, dict.fromkeys(steps, profile()), {"nodes": nodes}, limits=limits)
    calls, ends, newest = Counter(), Counter(), {}
    verdict = interpret(nodes, steps, calls, ends, newest)

    async def run():
        world = World()
        asked = count(1)
        answered = Counter()
        active = set()
        restart = asyncio.Event()

        async def model(request):
            number = next(asked)
            active.add(request.role)
            try:
                assert len(active) <= (limits["max_active_nodes"] or 99)
                if number in restarts:
                    restart.set()
                    await asyncio.Event().wait()
                for _ in range(delays[number % len(delays)]):
                    await next_pass()
            finally:
                active.remove(request.role)
            answered[request.role] += 1
            return str(answered[request.role]) if said(request) == "ok" else ModelError("no")

        mob = await world.open(crew, model)
        run_id = await mob.start_run()
        while mob.context.state.runs:
            await next_pass()
            if restart.is_set():
                await world.stop()
                restart.clear()
                mob = await world.open(crew, model)
        report = await mob.get_run(run_id)
        events = []
        while page := await mob.events(len(events)):
            events += [event["kind"] for event in page]
        assert len(await kinds(mob, "flow_started")) == 1
        await world.stop()
        types = ("step_completed", "step_failed", "step_skipped")
        return (
            report,
            answered,
            Counter((e["step_id"], e["type"][5:]) for e in events if e["type"] in types),
        )

    report, answered, seen = run_on_virtual_time(run())
    assert (report.status, answered, seen) == (verdict, calls, ends)
    assert report.outputs == {name: value for name, value in newest.items() if name in nodes}
