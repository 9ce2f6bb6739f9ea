"""Where a page may send a key, and the proxy that holds one for it."""

import json

import pytest

from e2e.sites import OTHER_HOST, failure_of, load_mob, until, using
from mobpack import keygen
from tests.model_server import Answer, ModelServer, Verbatim

RUN = "mob.run({ prompt: 'Hello' })"


def test_an_endpoint_that_allows_only_two_headers_works(bare_url, page, enter):
    server = enter(ModelServer("Fine.", cors="authorization, content-type"))
    load_mob(page, bare_url, using(server))
    assert page.evaluate(RUN)["result"] == "Fine."
    assert server.headers[0]["authorization"] == "Bearer sk-typed-by-the-visitor"


def test_an_endpoint_without_cors_gives_an_error_that_names_cors_and_the_proxy(
    bare_url, page, enter
):
    load_mob(page, bare_url, using(enter(ModelServer("Unseen.", cors=None))))
    message = page.evaluate(RUN)["error"]["message"]
    assert "CORS" in message
    assert "with its proxy" in message


@pytest.mark.parametrize("model", ["local", "local/hf:maker/repo/small.gguf"])
def test_a_site_without_a_model_says_so(bare_url, page, model):
    load_mob(page, bare_url, json.dumps({"model": model}))
    refusal = failure_of(page, RUN)
    assert refusal["code"] == "unknown_model"
    assert f"this site does not hold the model '{model}'" in refusal["message"]


def test_a_stream_that_breaks_is_tried_again(bare_url, page, enter):
    server = enter(ModelServer([Verbatim([b"data: {"], then="drop"), *["Whole."] * 3]))
    load_mob(page, bare_url, using(server))
    assert page.evaluate(RUN)["result"] == "Whole."


def test_a_key_does_not_follow_a_redirect(bare_url, page, enter):
    target = enter(ModelServer("Leaked."))
    moved = Verbatim(status=307, headers={"location": f"{target.base_url}/chat/completions"})
    load_mob(page, bare_url, using(enter(ModelServer(moved))))
    assert "redirects" in page.evaluate(RUN)["error"]["message"]
    assert target.connections == 0


def test_a_run_keeps_its_address_when_the_page_gives_another(bare_url, page, enter):
    first = enter(ModelServer("First."))
    second = enter(ModelServer("Second."))
    load_mob(page, bare_url, using(first))
    results = page.evaluate(f"""async () => {{
      const early = mob.run({{ prompt: "Private" }});
      await mob.configure({{ providers: {{ openai: {{ baseUrl: "{second.base_url}" }} }} }});
      return (await Promise.all([early, {RUN}])).map((report) => report.result);
    }}""")

    assert results == ["First.", "Second."]
    assert "Private" not in json.dumps(second.requests)
    assert not any("authorization" in headers for headers in second.headers)


def test_a_resumed_run_waits_for_the_key_of_its_own_address(bare_url, page, enter):
    first = enter(ModelServer(Answer("Wait", hang=True)))
    second = enter(ModelServer("Second."))
    load_mob(page, bare_url, using(first))
    run_id = page.evaluate("async () => (await mob.start({ prompt: 'Private' })).runId")
    until(page, lambda: len(first.requests) == 2)
    first.script = "First."

    load_mob(page, bare_url, using(second))
    refusal = failure_of(page, f"mob.resume('{run_id}')")
    assert refusal["code"] == "missing_key"
    assert first.base_url in refusal["message"]
    page.evaluate(f"mob.configure({using(first)})")
    page.evaluate(f"mob.configure({using(second)})")
    assert page.evaluate(f"mob.resume('{run_id}')")["result"] == "First."
    assert second.connections == 0


def test_a_lasting_mob_moves_only_when_it_is_named_again(bare_url, page, enter):
    ask = "mob.roster('desk').ask('ana', 'Hello')"
    load_mob(page, bare_url, using(enter(ModelServer("First."))))
    page.evaluate("async () => (await mob.createMob('desk')).spawn('lead', 'ana')")
    page.evaluate(f"mob.configure({using(enter(ModelServer('Second.')))})")
    assert page.evaluate(ask) == "First."
    page.evaluate("async () => void (await mob.createMob('desk'))")
    assert page.evaluate(ask) == "Second."

    page.evaluate("mob.configure({ providers: {} })")
    assert "no key" in failure_of(page, ask)["message"]
    page.evaluate("mob.rpc('mob/lifecycle', { mob_id: 'desk', action: 'destroy' })")
    assert page.evaluate("async () => (await mob.createMob('desk')).members()") == []


def test_a_lasting_mob_with_an_unfinished_run_stays_at_its_address(bare_url, page, enter):
    first = enter(ModelServer(Answer("Wait", hang=True)))
    second = enter(ModelServer("Second."))
    load_mob(page, bare_url, using(first))
    run_id = page.evaluate("async () => (await mob.start({ prompt: 'Hi', mob: 'desk' })).runId")
    until(page, lambda: len(first.requests) == 2)
    first.script = "First."

    load_mob(page, bare_url, using(first))
    page.evaluate(f"mob.configure({using(second)})")
    page.evaluate("async () => void (await mob.createMob('desk'))")
    assert page.evaluate(f"mob.resume('{run_id}')")["result"] == "First."
    assert second.connections == 0


def test_the_policy_binds_the_worker_until_the_author_names_the_endpoint(
    author, starter_pack, bare_template, bare_url, page, enter
):
    server = enter(ModelServer("Allowed."))
    elsewhere = server.base_url.replace("127.0.0.1", OTHER_HOST)
    load_mob(page, bare_url, using(elsewhere))
    message = page.evaluate(RUN)["error"]["message"]
    assert "Content-Security-Policy" in message
    assert f"does not allow {elsewhere.removesuffix('/v1')}" in message
    assert server.connections == 0

    site = author.site(starter_pack, "--template", bare_template, "--endpoint", elsewhere)
    load_mob(page, enter(author.serve(site)), using(elsewhere))
    assert page.evaluate(RUN)["result"] == "Allowed."
    assert elsewhere.removesuffix("/v1") in page.evaluate("mob.site.endpoints")


def test_the_proxy_runs_the_team_with_a_key_that_the_page_never_sees(
    author, starter_site, context, page, enter
):
    server = enter(ModelServer("Proxied.", cors=None))
    url = context.request.get(enter(author.serve(starter_site, "--proxy", env=server.env))).url
    load_mob(page, f"{url}licenses.txt", "{ model: 'openai/test' }")

    assert page.evaluate(RUN)["result"] == "Proxied."
    assert page.evaluate("mob.site.proxy") == ["openai"]
    key = server.env["OPENAI_API_KEY"]
    assert server.headers[0]["authorization"] == f"Bearer {key}"
    assert key not in context.request.get(f"{url}site.json").text()
    without = failure_of(page, "mob.run({ prompt: 'Hello', model: 'anthropic/claude' })")
    assert without["code"] == "missing_key"


def test_a_site_names_only_its_signers_and_the_keys_it_was_given(author, starter_pack, tmp_path):
    home = {"MOBPACK_HOME": str(tmp_path / "home")}
    (tmp_path / "home").mkdir()
    (tmp_path / "home" / "cache").symlink_to(author.home / "cache", target_is_directory=True)
    for name in "partner", "client":
        keygen(tmp_path / name)
    for key in "me.key.pub", tmp_path / "partner.pub", tmp_path / "client.pub":
        author.mobpack("trust", "add", key, env=home)
    options = "--key", tmp_path / "partner.pub", "-o", tmp_path / "site"
    author.mobpack("web", "build", starter_pack, *options, env=home)
    keys = json.loads((tmp_path / "site" / "site.json").read_bytes())["trust"]["keys"]
    assert {key["name"] for key in keys} == {"me", "partner"}


@pytest.mark.parametrize("form", ["pack", "folder"])
def test_no_key_goes_into_a_site(author, tmp_path, monkeypatch, form):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-in-the-environment")
    author.mobpack("init", source := tmp_path / "team")
    private = (author.folder / "me.key").read_bytes()
    (source / ".env").write_text("OPENAI_API_KEY=sk-in-a-file")
    (source / "me.key").write_bytes(private)
    arguments = ("web", "build", author.pack(source) if form == "pack" else source, "--json")
    report = json.loads(author.mobpack(*arguments, "-o", tmp_path / "site").stdout)

    assert not {".env", "me.key"} & set(report["pack_files"])
    for file in report["files"]:
        content = (tmp_path / "site" / file["path"]).read_bytes()
        assert b"sk-in-" not in content
        assert max(private.splitlines(), key=len) not in content
