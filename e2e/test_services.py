"""The WorkGraph and schedules on IndexedDB and Web Locks."""

import pytest

from e2e.sites import load_mob, plain_host, until

CREW = """
[mobpack]
name = "crew"
version = "1.0.0"

[profiles.worker]
model = "openai/test"
instructions = "Work."
tools = { workgraph = true, schedule = true }
"""
REHEARSAL = '{ model: "rehearsal" }'
NUDGE = {"type": "member", "member_id": "ada", "action": {"type": "send", "content": "Go on."}}


@pytest.fixture(scope="module")
def site(author, bare_template):
    return author.site(author.pack(CREW), "--template", bare_template)


def rpc(page, method, **params):
    return page.evaluate("(call) => mob.rpc(...call)", [method, params])


def test_two_tabs_that_race_for_bindings_admit_one_each(context, site, enter):
    url, tabs = enter(plain_host(site)), [context.new_page(), context.new_page()]
    for tab in tabs:
        load_mob(tab, url, REHEARSAL)
    rpc(tabs[0], "mob/create", name="m")
    rpc(tabs[1], "workgraph/list", mob_id="m")
    race = """() => void (window.race = Promise.all(Array.from({ length: 20 }, (_, number) =>
        mob.rpc("workgraph/goal/create", { mob_id: "m", title: "goal", target: `m${number}` })
            .then(() => "admitted", (error) => error.code))))"""
    for tab in tabs:
        tab.evaluate(race)
    answers = zip(*(tab.evaluate("race") for tab in tabs), strict=True)
    assert [sorted(pair) for pair in answers] == [["admitted", "workgraph_conflict"]] * 20
    assert len(rpc(tabs[1], "workgraph/list", mob_id="m")["items"]) == 20


def test_a_schedule_fires_in_an_open_tab_and_zones_come_on_demand(page, site, enter):
    requests = []
    load_mob(page, enter(plain_host(site, requests=requests)), REHEARSAL)
    rpc(page, "mob/create", name="m")
    rpc(page, "mob/ensure_member", mob_id="m", spec={"identity": "ada", "profile": "worker"})
    soon = {"type": "once", "due_at_utc": page.evaluate("new Date(Date.now() + 300).toISOString()")}
    rpc(page, "schedule/create", mob_id="m", trigger=soon, target=NUDGE)
    until(page, lambda: not rpc(page, "schedule/list", mob_id="m")["schedules"])
    (fired,) = rpc(page, "schedule/occurrences", mob_id="m", schedule_id="schedule-1")[
        "occurrences"
    ]
    assert (
        rpc(page, "mob/wait_work", mob_id="m", work_ref=fired["work_ref"])["status"] == "completed"
    )

    requests.clear()
    nine = {"type": "calendar", "timezone": "Asia/Kathmandu", "hour": 9, "minute": 0}
    made = rpc(page, "schedule/create", mob_id="m", trigger=nine, target=NUDGE)
    assert made["next_due_utc"].endswith("T03:15:00Z")
    assert [path.rpartition("/")[2] for path in requests] == ["zones.bin"]
