import pytest

from mobpack_runtime.engine.member_specs import MemberSpec
from mobpack_runtime.limits.search import SEARCH_HITS
from mobpack_runtime.providers.scripted import reply, tool_call
from mobpack_runtime.tools.builtins import memory, tasks
from mobpack_runtime.tools.builtins.search import best_names
from tests.scenarios.world import profile, quiet, results, team

HANDY = team({"w": profile(tools={"builtins": True, "memory": True}), "bare": profile()})


async def turn(world, identity, *calls, role="w", **options):
    """Open the mob afresh, and have one member make the calls. Gives their results."""
    mob = await world.open(HANDY, [reply(*calls), "done"] if calls else "done", **options)
    if identity not in mob.context.state.members:
        await mob.spawn(MemberSpec(identity, role))
    await mob.send(identity, "go")
    await quiet(mob)
    return results(world.model.requests[-1])[-len(calls) :]


def errors(answers):
    return [answer.get("error") for answer in answers]


async def test_the_tools_and_their_guidance_go_only_to_profiles_that_ask(world):
    await turn(world, "ann")
    request = world.model.requests[0]
    assert {"datetime", "task_list", "memory_save"} <= {tool.name for tool in request.tools}
    assert "task-workflow" in request.system
    await turn(world, "bo", role="bare")
    assert not world.model.requests[0].tools
    assert "task-workflow" not in world.model.requests[0].system


async def test_the_time_comes_from_the_runtimes_clock(world):
    (now,) = await turn(world, "ann", tool_call("datetime"), clock=lambda: 1_800_000_000.5)
    assert (now["utc"], now["unix"]) == ("2027-01-15T08:00:00Z", 1_800_000_000)
    assert now["local"].startswith("2027-01-1") and now["weekday"].endswith("day")


async def test_tasks_are_shared_durable_and_taken_by_one_member(world):
    def update(number, status):
        return tool_call("task_update", id=number, status=status)

    await turn(
        world,
        "ann",
        tool_call("task_create", subject="Find it", description="In the logs"),
        tool_call("task_create", subject="Fix it", blocked_by=[1]),
        update(1, "in_progress"),
    )
    refused = await turn(
        world,
        "bo",
        update(1, "in_progress"),
        update(2, "in_progress"),
        update(3, "completed"),
        tool_call("task_create", subject="Loop", blocked_by=[3]),
    )
    assert errors(refused) == ["task_taken", "task_blocked", "not_found", "not_found"]
    await turn(world, "ann", update(1, "completed"))
    _, first, working = await turn(
        world,
        "bo",
        update(2, "in_progress"),
        tool_call("task_get", id=1),
        tool_call("task_list", status="in_progress"),
    )
    assert (first["owner"], first["description"]) == ("ann", "In the logs")
    assert working["tasks"] == [
        {"id": 2, "subject": "Fix it", "status": "in_progress", "owner": "bo"}
    ]


async def test_more_than_nine_tasks_keep_their_order_and_the_list_has_an_end(world, monkeypatch):
    monkeypatch.setattr(tasks, "MAX_TASKS", 12)
    await turn(world, "ann", *[tool_call("task_create", subject="x")] * 12)
    full, listed = await turn(
        world, "ann", tool_call("task_create", subject="x"), tool_call("task_list")
    )
    assert full["error"] == "limit_reached"
    assert [task["id"] for task in listed["tasks"]] == list(range(1, 13))


async def test_memory_outlasts_a_respawn_and_is_private(world):
    recall = tool_call("memory_search", query="what does the CAFÉ prefer?")
    await turn(
        world,
        "ann",
        tool_call("memory_save", name="customer", text="The cafe preferred post."),
        tool_call("memory_save", name="customer", text="The cafe prefers email."),
        tool_call("memory_save", name="a/../b", text="Unrelated."),
    )
    await world.runtime.open_mobs()[0].respawn_member("ann")
    assert await turn(world, "ann", recall, tool_call("memory_search")) == [
        {"notes": {"customer": "The cafe prefers email."}},
        {"names": ["a/../b", "customer"]},
    ]
    forget = tool_call("memory_delete", name="customer")
    found, deleted = await turn(world, "an", recall, forget)
    assert found == {"notes": {}} and deleted["error"] == "not_found"
    assert (await turn(world, "ann", forget, recall))[1] == {"notes": {}}


async def test_a_full_memory_can_still_be_edited(world, monkeypatch):
    monkeypatch.setattr(memory, "MAX_NOTES", 1)
    saves = [tool_call("memory_save", name=name, text="x") for name in "aba"]
    assert errors(await turn(world, "ann", *saves)) == [None, "limit_reached", None]


async def test_the_rest_of_an_oversized_result_can_be_read_after_a_restart(world):
    small = {"limits": {"max_tool_result_chars": 400}}
    text = "é0123456789" * 100
    await turn(world, "ann", tool_call("task_create", subject="x", description=text))
    (cut,) = await turn(world, "ann", tool_call("task_get", id=1), **small)
    reference = cut.removesuffix("]").rpartition(" ")[2]
    pages = [tool_call("read_result", reference=reference, offset=n) for n in range(400, 1200, 200)]
    rest = [page.partition("\n[")[0] for page in await turn(world, "ann", *pages, **small)]
    assert (cut[:400] + "".join(rest)).endswith(f'"description":"{text}"}}')
    wrong = [tool_call("read_result", reference=r) for r in ("blob:../snapshot", "0" * 64)]
    assert errors(await turn(world, "ann", *wrong)) == ["not_found"] * 2


TEXTS = {
    "near": "The shipping form has err in field 42 of the page.",
    "refunds": "A refund takes a week. The refund goes to the card.",
    "shipping": "The parcel leaves in a day.",
    "dessert": "Crème brûlée is on the menu.",
    "code": "ERR-42 means that the card was declined by the bank.",
    "apart": "退出付款",
    "chinese": "我们的退款政策很简单。",
    "russian": "Доставка занимает день.",
    "korean": "환불은 일주일 걸립니다.",
    "korean apart": "환영 불꽃",
    "greek": "οδός Ερμού",
    "tree": "Зелёная ёлка",
    "danish": "Søren Kierkegaard",
    "german": "Die Straße",
    "hindi": "यह किताब नई है",
    "hindi apart": "कुतुब",
    "arabic": "مُحَمَّد",
    "thai": "นโยบายคืนเงิน",
    "broken": "An inter-\nnational order",
    "travel": "The travel policy.",
    "computers": "The IT policy.",
    "chatter": "How do I know what I can do, and how would I do it?",
}


@pytest.mark.parametrize(
    ("query", "best"),
    [
        ("how do the refunds work?", "refunds"),
        ("how do I know what I can do with a parcel", "shipping"),
        ("how do I", "chatter"),
        ("shipping", "shipping"),
        ("creme brulee", "dessert"),
        ("CRE\u0300ME", "dessert"),
        ("ERR-42", "code"),
        ("退款", "chinese"),
        ("доставка", "russian"),
        ("환불", "korean"),
        ("οδος", "greek"),
        ("елка", "tree"),
        ("soren", "danish"),
        ("STRASSE", "german"),
        ("किताब", "hindi"),
        ("محمد", "arabic"),
        ("คืนเงิน", "thai"),
        ("international", "broken"),
        ("IT policy", "computers"),
        ('NOT "refund* OR name: ( NEARBY/2 ^', "refunds"),
    ],
)
async def test_search_puts_the_best_text_first(query, best):
    assert (await best_names(TEXTS, query))[0] == best


@pytest.mark.parametrize("query", ["", '"', "* -", "\0", "absent", "what is the absent"])
async def test_a_query_without_known_words_finds_nothing(query):
    assert await best_names({"a": "the text"}, query) == []


async def test_common_words_do_not_hide_a_rare_one():
    texts = {str(n): "the card " * 50 for n in range(20)} | {"rare": "the zebra"}
    assert (await best_names(texts, "the card zebra"))[0] == "rare"
    assert len(await best_names(texts, "the")) == SEARCH_HITS
