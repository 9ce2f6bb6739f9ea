from mobpack_runtime.engine.member_specs import MemberSpec
from mobpack_runtime.providers.scripted import reply, tool_call
from mobpack_runtime.state.events import ToolAccess
from tests.scenarios.test_roster import ask
from tests.scenarios.world import (
    Gate,
    flow_team,
    kinds,
    profile,
    quiet,
    results,
    said,
    step,
    team,
    tool,
    until,
)
from tests.services.helpers import Clock

BOSS = {"boss": profile(tools={"mob": True})}
CHILD = {"id": "kids", "profiles": {"k": profile()}}


async def ran(*_):
    return "ran"


def delegate(task="help", **more):
    return tool_call("delegate", task=task, **more)


async def test_delegates_work_in_parallel_give_a_bounded_result_and_are_retired(world):
    gate = Gate("héllo there")
    calls = reply(delegate(max_text_bytes=2), delegate(result_label="b"))
    mob = await world.open(team(BOSS), {"boss": gate, "a": [calls, "end"]})
    await mob.ensure_member("a", "boss")
    work = await mob.send("a", "go")
    await gate.reached(2)
    assert mob.get_member("a").wired_to == ["helper-1", "helper-2"]
    gate.open()
    await mob.wait_work(work)
    assert [r["bounded_result"] for r in results(world.model.requests[-1])] == [
        {"label": "result", "status": "completed_truncated", "text": "h"},
        {"label": "b", "status": "completed", "text": "héllo there"},
    ]
    assert [member.identity for member in mob.list_members()] == ["a"]


async def test_a_helper_never_has_more_tools_than_its_parent(world):
    profiles = BOSS | {"rich": profile()}
    script = {
        "a": [
            delegate(tooling={"mode": "profile", "profile": "rich"}),
            delegate(tooling={"mode": "minimal"}),
            "end",
        ],
        "helper-1": [tool_call("secret"), "tried"],
        "helper-2": ["ok"],
    }
    mob = await world.open(team(profiles), script, tools=[tool("secret", ran), tool("plain", ran)])
    await mob.spawn(
        MemberSpec("a", "boss", tool_access_policy=ToolAccess("deny_list", ("secret",)))
    )
    await ask(mob, "a", "go")
    first, second = (world.model.requests_from(name)[-1] for name in ("helper-1", "helper-2"))
    assert {"plain", "secret"} & {spec.name for spec in first.tools} == {"plain"}
    assert results(first)[0]["error"] == "unknown_tool"
    assert not {"plain", "delegate"} & {spec.name for spec in second.tools}


async def test_delegation_is_limited_in_depth_and_number(world):
    def dig(request):
        return str(results(request)[0]) if results(request) else delegate()

    report = await world.run(team(BOSS), dig)
    assert "delegation_too_deep" in report.result
    assert len(report.accounting["members"]) == 4
    await world.mob.reset()
    script = {"helper-1": "ok", "helper-2": "ok", "*": [reply(*[delegate()] * 3), "end"]}
    await world.run(team(BOSS), script, limits={"max_helpers": 2})
    assert results(world.model.requests[-1])[2]["error"] == "too_many_helpers"


async def test_a_restart_during_a_delegation_finds_the_same_helper(world):
    gate = Gate()
    mob = await world.open(team(BOSS), {"helper-1": gate, "*": [delegate()]})
    run_id = await mob.start_run("go")
    await gate.reached()
    await world.stop(hosts_too=True)
    mob = await world.open(team(BOSS), {"helper-1": ["found"], "*": lambda r: str(results(r))})
    assert "found" in (await mob.wait_run(run_id)).result
    assert len(await kinds(mob, "member_spawned")) == 2


async def test_interrupting_the_parent_ends_its_helper(world):
    gate = Gate()
    mob = await world.open(team(BOSS), {"helper-1": gate, "a": [delegate()]})
    await mob.ensure_member("a", "boss")
    await mob.send("a", "go")
    await gate.reached()
    await mob.hard_cancel("a")
    await until(lambda: len(mob.list_members()) == 1)
    assert gate.cancelled == 1


async def test_members_and_helpers_share_one_budget_across_a_restart(world):
    gate, crew = Gate(), team(BOSS)

    def spend(request):
        if request.member == "boss":
            return reply(delegate(), input_tokens=90, output_tokens=10)
        return reply("ok", input_tokens=100)

    mob = await world.open(crew, [spend] * 4 + [gate], limits={"max_tokens": 1000})
    run_id = await mob.start_run("go")
    await gate.reached()
    await world.stop(hosts_too=True)
    mob = await world.open(crew, spend)
    report = await mob.wait_run(run_id)
    assert (report.status, report.error.cause) == ("failed", "budget_exhausted")
    assert (report.accounting["usage_total"]["total_tokens"], len(world.model.requests)) == (
        1000,
        6,
    )
    assert report.accounting["members"]["boss"]["total_tokens"] == 500


async def test_a_pack_can_lower_a_limit_but_not_raise_it(world):
    def spend(_):
        return reply("so far", tool_call("t"), input_tokens=100)

    for pack, operator, spent in (200, 900, 200), (900, 300, 300):
        crew = team(defaults={"budget": {"max_tokens": pack}})
        report = await world.run(
            crew, spend, limits={"max_tokens": operator}, tools=[tool("t", ran)]
        )
        assert (report.accounting["usage_total"]["total_tokens"], report.result) == (
            spent,
            "so far",
        )


async def test_when_tool_calls_run_out_the_model_is_asked_for_an_answer(world):
    def script(request):
        return reply(tool_call("t"), tool_call("t")) if request.may_call_tools else "my answer"

    report = await world.run(team(), script, limits={"max_tool_calls": 3}, tools=[tool("t", ran)])
    assert (report.status, report.result) == ("completed", "my answer")
    *done, refused = results(world.model.requests[-1])
    assert (done, refused["error"]) == (["ran"] * 3, "budget_exhausted")


async def test_members_that_reply_at_once_share_the_tool_calls_that_are_left(world):
    together, counted = Gate(reply(tool_call("t"), tool_call("t"))), Gate()
    counted.open()

    async def script(request):
        return "answer" if results(request) else await together()

    crew = flow_team(
        {"all": {"role": "w", "message": "go"}}, extension={"profiles": {"w": {"count": 4}}}
    )
    mob = await world.open(crew, script, limits={"max_tool_calls": 3}, tools=[tool("t", counted)])
    run_id = await mob.start_run()
    await together.reached(4)
    together.open()
    report = await mob.wait_run(run_id)
    assert (report.status, report.accounting["usage_total"]["tool_calls"]) == ("completed", 3)
    assert counted.entered == 3


async def test_an_agent_manages_members_but_not_itself(world):
    def of(name, member="x", **more):
        return tool_call(name, member_id=member, **more)

    async def check(_):
        await until(lambda: world.runtime.open_mobs()[0].get_member("x").turns)
        return reply(of("mob_check_member"), tool_call("mob_list_members"))

    script = {
        "a": [
            of("mob_spawn_member", profile="boss", initial_message="hello"),
            check,
            reply(of("mob_unwire", peer={"local": "a"}), of("mob_wire", peer={"local": "a"})),
            reply(of("force_cancel_member"), of("mob_retire_member"), of("mob_retire_member", "a")),
            "end",
        ],
        "x": [of("mob_retire_member", "a"), lambda request: results(request)[0]["error"]],
    }
    mob = await world.open(team(BOSS), script)
    await mob.ensure_member("a", "boss")
    await ask(mob, "a", "go")
    _, checked, listed, *_, itself = results(world.model.requests[-1])
    assert (checked["last_answer"], checked["wired_to"]) == ("access_denied", ["a"])
    assert [member["member_id"] for member in listed["members"]] == ["a", "x"]
    assert itself["error"] == "access_denied"
    assert [member.identity for member in mob.list_members()] == ["a"]


async def test_a_child_mob_spends_its_parents_budget_and_survives_a_restart(world):
    gate = Gate()

    def populate(request):
        child = results(request)[0]["mob_id"]
        return tool_call(
            "mob_spawn_member", mob_id=child, profile="k", member_id="kid", initial_message="hi"
        )

    script = {"boss": [tool_call("mob_create", definition=CHILD), populate, "started"], "k": gate}
    mob = await world.open(team(BOSS), script)
    run_id = await mob.start_run("go")
    await gate.reached()
    await until(lambda: mob.get_member("boss").turns)
    await world.stop(hosts_too=True)
    mob = await world.open(team(BOSS), {"k": [reply("ok", input_tokens=5)]})
    report = await mob.wait_run(run_id)
    (child,) = mob.context.state.children
    assert report.accounting["members"][f"{child}/kid"]["total_tokens"] == 5
    script = {
        "other": [tool_call("mob_destroy", mob_id=child), "no"],
        "boss": [tool_call("mob_destroy", mob_id=child), "yes"],
    }
    mob = await world.open(team(BOSS), script)
    await mob.ensure_member("other", "boss")
    await ask(mob, "other", "go")
    assert results(world.model.requests[-1])[0]["error"] == "access_denied"
    await ask(mob, "boss", "go")
    assert (mob.context.state.children, await world.store.scan(f"mob/{child}")) == ({}, [])


async def test_a_child_mob_gets_no_new_power(world):
    server = {"name": "x", "command": "anything"}
    definition = {"id": "kids", "profiles": {"k": profile(tools={"mcp_servers": [server]})}}
    await world.run(team(BOSS), [tool_call("mob_create", definition=definition), "end"])
    assert results(world.model.requests[-1])[0]["error"] == "access_denied"


async def test_a_flow_that_an_agent_runs_is_charged_to_the_agent(world):
    async def status(request):
        await until(lambda: not mob.context.state.runs)
        return tool_call("mob_flow_status", **results(request)[-1])

    script = {
        "a": [
            tool_call("mob_list_flows"),
            tool_call("mob_run_flow", flow_id="main"),
            status,
            "end",
        ],
        "w": reply("flowed", input_tokens=5),
    }
    mob = await world.open(flow_team({"s": step()}, BOSS | {"w": profile()}), script)
    await mob.ensure_member("a", "boss")
    await ask(mob, "a", "go")
    await quiet(mob)
    listed, _, outcome = results(world.model.requests[-1])
    assert (list(listed["flows"]), outcome["result"]) == (["main"], "flowed")
    assert [budget.tokens for budget in mob.context.state.budgets.values()] == [5]


async def test_idle_members_are_retired_only_if_their_label_opts_in(world):
    clock = Clock()
    label = "implicit_delegate_idle_retire_secs"
    mob = await world.open(team(), said, clock=clock)
    labels = {"plain": {}, "brief": {label: "60"}, "never": {label: "disabled"}}
    await mob.spawn_many([MemberSpec(name, "w", given) for name, given in labels.items()])
    clock.now += 59
    await ask(mob, "brief", "stay")
    for wait, left in (59, 3), (2, 2), (1e6, 2):
        clock.now += wait
        await mob._live.roster.retire_idle(mob.setup.options.idle_retire_seconds)
        assert len(mob.list_members()) == left
