"""What a run costs, and the limit on that."""

from mobpack_runtime.providers.scripted import reply
from mobpack_runtime.runs.service import RunRequest
from tests.scenarios.world import Gate, flow_team, profile, step

DIME = reply("ok", input_tokens=5, cost_usd=0.1)
UNPRICED = reply("ok", input_tokens=5, cost_usd=None)
ROLES = {"a": profile(), "b": profile()}


def chain(length, **fields):
    steps = {f"s{n}": step(after=[f"s{n - 1}"] * (n > 0)) for n in range(length)}
    return flow_team(steps, **fields)


def costs(report):
    return sorted((spent["cost_usd"] for spent in report.accounting["members"].values()), key=str)


async def test_a_report_has_the_cost_of_the_run_and_of_each_member(world):
    crew = flow_team({"one": step("a"), "two": step("b"), "three": step("b")}, ROLES)
    report = await world.run(crew, DIME)
    assert (report.accounting["cost_usd"], costs(report)) == (0.3, [0.1, 0.2])


async def test_one_unknown_price_makes_the_whole_unknown(world):
    crew = flow_team({"one": step("a"), "two": step("b")}, ROLES)
    report = await world.run(crew, lambda request: DIME if request.role == "a" else UNPRICED)
    assert (report.accounting["cost_usd"], costs(report)) == (None, [0.1, None])


async def test_the_limit_holds_across_a_restart_until_a_retry_raises_it(world):
    crew = chain(10)
    gate = Gate(DIME)
    await world.open(crew, [DIME] * 3 + [gate], limits={"max_cost_usd": 0.8})
    run = await world.runtime.runs.start(crew, RunRequest(prompt="go", mob="m"))
    await gate.reached()
    await world.stop(hosts_too=True)

    mob = await world.open(crew, DIME)
    failed = await mob.wait_run(run.run_id)
    assert (failed.error.cause, failed.accounting["cost_usd"]) == ("budget_exhausted", 0.8)
    assert "max_cost_usd" in failed.error.message

    report = await mob.retry_run(run.run_id, {"max_cost_usd": 2})
    assert (report.status, report.accounting["cost_usd"]) == ("completed", 1)


async def test_parallel_members_share_a_limit_that_the_pack_sets(world):
    steps = {
        f"{role}{n}": step(role, after=[f"{role}{n - 1}"] * (n > 0))
        for role in ROLES
        for n in range(10)
    }
    crew = flow_team(steps, ROLES, defaults={"budget": {"max_cost_usd": 0.5}})
    report = await world.run(crew, DIME, limits={"max_cost_usd": 100})
    assert report.error.cause == "budget_exhausted"
    assert report.accounting["cost_usd"] in (0.5, 0.6)  # the other member's call may be under way


async def test_a_reply_with_no_price_ends_a_run_whose_cost_is_limited(world):
    failed = await world.run(chain(3), UNPRICED, limits={"max_cost_usd": 5})
    assert "no price is known" in failed.error.message
    assert [request.needs_price for request in world.model.requests] == [True]
    report = await world.mob.retry_run(failed.run_id, {"max_cost_usd": None})
    assert report.status == "completed"
