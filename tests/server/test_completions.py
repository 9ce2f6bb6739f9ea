"""The `openai` package, with a served team as its model."""

import base64
import json

import openai
import pytest
from msgspec import structs

from mobpack.server.completions.requests import read_request, run_params
from mobpack_runtime.team import team_from_definition
from tests.cli.teams import asking, write
from tests.model_server import ModelServer, Verbatim, chunk, error, last_text, sse
from tests.server.support import PACK, TOKEN, Cues, Served, bearer, eventually, write_pack

FLOWS = """
[flows.pair.steps.join]
role = "clerk"
message = "{{ params.a }} and {{ params.b }}"
"""


class Script(Cues):
    def __init__(self):
        super().__init__()
        self.has_broken_off = False

    def __call__(self, body):
        text = last_text(body)
        if text == "fail":
            return error(400, "no good")
        if text == "Write up: Re: break off" and not self.has_broken_off:
            self.has_broken_off = True
            return Verbatim(sse(chunk(content="Other words")), then="drop")
        return super().__call__(body) if text != "Write up: Re: slowly" else self.slowly()

    def slowly(self):
        def chunks():
            yield from sse(chunk(content="First, "))
            self.release.wait(60)
            yield from sse(chunk(content="then."), chunk("stop"), b"[DONE]")

        return Verbatim(chunks())


@pytest.fixture(scope="module")
def provider():
    with ModelServer(Script()) as server:
        yield server
        server.script.release.set()


@pytest.fixture(scope="module")
def served(provider, tmp_path_factory):
    folder = tmp_path_factory.mktemp("completions")
    text = PACK.replace("[flows.main]", '[flows.main]\nresult = "report"') + FLOWS
    env = provider.env | {"MOBPACK_HOME": str(folder / "home")}
    with Served(write_pack(folder / "crew", text), "--drain", "0", env=env) as server:
        yield server


def client_of(server, key):
    http = openai.DefaultHttpxClient(trust_env=False)
    return openai.OpenAI(base_url=f"{server.url}/v1", api_key=key, http_client=http, timeout=30)


@pytest.fixture
def client(served, request):
    with client_of(served, served.grant(request.node.name, "guest")) as client:
        yield client


def user(content):
    return {"role": "user", "content": content}


def ask(client, *messages, model="crew", **options):
    return client.chat.completions.create(model=model, messages=list(messages), **options)


def test_the_models_are_the_team_and_its_other_flows(client):
    assert [model.id for model in client.models.list()] == ["crew", "crew/pair"]
    assert client.models.retrieve("crew/pair").object == "model"
    answer = ask(client, user('{"a": "salt", "b": "pepper"}'), model="crew/pair")
    assert answer.choices[0].message.content == "Re: salt and pepper"


def test_an_answer_is_a_run_of_the_guest_with_all_its_usage(served, client):
    answer = ask(client, user("Hello"), temperature=0.2, max_tokens=5, user="someone")
    type(answer).model_validate(answer.to_dict())
    (choice,) = answer.choices
    assert (choice.message.content, choice.finish_reason) == ("Re: Write up: Re: Hello", "stop")
    assert answer.usage.to_dict() == {
        "prompt_tokens": 20,
        "completion_tokens": 10,
        "total_tokens": 30,
    }
    (run,) = served.rpc("run/list", client.api_key)["runs"]
    assert answer.id == f"chatcmpl-{run['run_id']}"

    options = {"stream": True, "stream_options": {"include_usage": True}}
    *chunks, last = ask(client, user("Hello"), **options)
    assert "".join(c.choices[0].delta.content or "" for c in chunks) == choice.message.content
    assert [c.choices[0].finish_reason for c in chunks[-2:]] == [None, "stop"]
    assert (last.choices, last.usage) == ([], answer.usage)


def test_the_result_is_streamed_as_the_model_writes_it(provider, client):
    with client.chat.completions.stream(model="crew", messages=[user("slowly")]) as stream:
        texts = (event.delta for event in stream if event.type == "content.delta" and event.delta)
        assert next(texts) == "First, "
        provider.script.release.set()
        assert stream.get_final_completion().choices[0].message.content == "First, then."


def test_a_history_reaches_the_team_but_not_its_instructions(provider, client):
    ask(
        client,
        {"role": "system", "content": "Be terse."},
        user([{"type": "text", "text": "I am Ana."}]),
        {"role": "assistant", "content": "Hello, Ana."},
        user("Who am I?"),
    )
    system, prompt = provider.requests[-2]["messages"]
    assert "terse" not in system["content"]
    said = ["Be terse.", "<user>\nI am Ana.", "<assistant>\nHello, Ana.", "Who am I?"]
    places = [prompt["content"].index(text) for text in said]
    assert places == sorted(places)


def test_errors_have_that_apis_shape_and_a_failed_run_is_not_repeated(served, client):
    def refused(kind, *messages, using=client, **options):
        with pytest.raises(kind) as caught:
            list(ask(using, *messages, **options))
        assert set(caught.value.body) == {"message", "type", "param", "code"}
        return caught.value

    assert refused(openai.NotFoundError, user("x"), model="openai/dear").code == "model_not_found"
    assert refused(openai.BadRequestError).param == "messages"
    assert refused(openai.BadRequestError, user("x"), n=2).param == "n"
    assert "a, b" in refused(openai.BadRequestError, user("x"), model="crew/pair").message
    link = {"type": "image_url", "image_url": {"url": f"{served.url}/a.png"}}
    assert "fetches nothing" in refused(openai.BadRequestError, user([link])).message
    assert "$.messages[0].content" in refused(openai.BadRequestError, user(5)).message
    refused(openai.AuthenticationError, user("x"), using=client.with_options(api_key="wrong"))
    reader = client.with_options(api_key=served.grant("reader", "list"))
    refused(openai.PermissionDeniedError, user("x"), using=reader)
    assert served.rpc("run/list", client.api_key)["runs"] == []

    assert "no good" in refused(openai.InternalServerError, user("fail")).message
    assert len(served.rpc("run/list", client.api_key)["runs"]) == 1
    assert refused(openai.APIError, user("fail"), stream=True).code == "step_error"
    assert refused(openai.APIError, user("break off"), stream=True).code == "reply_restarted"
    poor = client.with_options(api_key=served.grant("poor", "guest", limits={"max_tokens": 1}))
    for code in "budget_exhausted", "grant_spent":
        spent = refused(openai.RateLimitError, user("x"), using=poor)
        assert (spent.type, spent.code) == ("insufficient_quota", code)


@pytest.mark.parametrize("cause", ["leaving", "revoking"])
def test_a_run_that_nobody_will_read_is_cancelled(served, provider, cause):
    token = served.grant(cause, "guest")
    provider.script.held.clear()
    body = {"model": "crew", "messages": [user("hang")], "stream": True}
    with served.http.stream("POST", "/v1/chat/completions", json=body, headers=bearer(token)) as s:
        lines = filter(None, s.iter_lines())
        run_id = json.loads(next(lines).removeprefix("data: "))["id"].removeprefix("chatcmpl-")
        assert provider.script.held.wait(30)
        if cause == "revoking":
            served.rpc("grant/revoke", mob_id="crew", principal=cause)
            assert '"code":"unauthorized"' in list(lines)[-1]
    eventually(lambda: served.rpc("run/get", run_id=run_id)["status"] == "canceled")


def test_a_question_is_a_reply_and_only_its_guest_can_answer_it(tmp_path, model):
    with Served(asking(tmp_path / "t", '{ type = "integer" }'), "--drain", "0") as server:

        def guest(name):
            added = server.rpc("grant/add", mob_id="desk", principal=name, scopes=["guest"])
            return client_of(server, added["token"])

        with guest("ana") as ana, guest("ben") as ben:
            first = ask(ana, user("Go"), model="desk")
            question = first.choices[0].message
            assert question.content.startswith("Which law?")
            history = [user("Go"), question.to_dict()]
            assert ask(ben, *history, user("8"), model="desk").id != first.id
            with pytest.raises(openai.BadRequestError, match="does not fit"):
                ask(ana, *history, user("seven"), model="desk")
            second = ask(ana, *history, user("7"), model="desk")
            assert (second.id, second.choices[0].message.content) == (first.id, "7")


def test_a_file_in_a_message_goes_to_the_team(tmp_path, model):
    content = "data:text/plain;base64," + base64.b64encode(b"Rent is 900.").decode()
    file = {"type": "file", "file": {"filename": "lease.txt", "file_data": content}}
    with Served(write(tmp_path / "t"), "--drain", "0") as server, client_of(server, TOKEN) as owner:
        chunks = ask(
            owner, user([{"type": "text", "text": "Sum up"}, file]), model="desk", stream=True
        )
        assert "".join(c.choices[0].delta.content or "" for c in chunks).startswith("Re: ")
    assert "Rent is 900." in json.dumps(model.requests)


def test_no_file_of_a_message_is_dropped_for_an_input_that_takes_one():
    def message(*names):
        files = [{"filename": name, "file_data": "YQ=="} for name in names]
        return {"role": "user", "content": [{"type": "file", "file": file} for file in files]}

    def names_given(*messages):
        request = read_request(json.dumps({"model": "t", "messages": messages}).encode())
        return [file["name"] for file in run_params(team, request)["files"]["doc"]]

    team = team_from_definition({"id": "t", "profiles": {"w": {"model": "gpt-x"}}})
    team = structs.replace(
        team, extension=structs.replace(team.extension, file_inputs={"doc": "one"})
    )
    assert names_given(message("old"), message("new"), message()) == ["new"]
    assert names_given(message("old"), message("a", "b")) == ["a", "b"]  # which the run refuses


@pytest.mark.parametrize(
    ("messages", "old", "new"),
    [
        (["a b"], "a", "b"),
        (["a", "b"], "a", "b"),
        (["New.pdf a"], "a", "New.pdf"),
        (["a b", "c d"], "c", "d"),
        (["a b", "new.txt"], "a", "new.txt"),
        (["a b c"], "a", "b c"),  # which the run refuses
    ],
)
def test_files_fill_the_inputs_by_name_and_then_in_order(messages, old, new):
    def part(name):
        return {"type": "file", "file": {"filename": name, "file_data": "YQ=="}}

    team = team_from_definition({"id": "t", "profiles": {"w": {"model": "gpt-x"}}})
    extension = structs.replace(team.extension, file_inputs={"old": "one", "new": "one"})
    sent = [user(list(map(part, names.split()))) for names in messages]
    request = read_request(json.dumps({"model": "t", "messages": sent}).encode())
    given = run_params(structs.replace(team, extension=extension), request)["files"]
    names = {name: " ".join(file["name"] for file in files) for name, files in given.items()}
    assert names == {"old": old, "new": new}
