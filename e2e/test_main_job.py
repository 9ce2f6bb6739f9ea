"""Build, sign and run one pack, in CPython and in Chromium, from the installed wheel."""

import hashlib
import json
import subprocess
from collections import defaultdict

import pytest
import zstandard

from e2e.conftest import install
from e2e.sites import Author, failure_of, load_mob, using
from tests.local_model import local_model
from tests.model_server import Answer, ModelServer, last_text
from tests.outside_data import ROOT
from tests.pythons import find_python

PROMPT = "Checkout errors doubled after 14:00 — naïve retry storm? 🔥"

RUN_AND_WATCH = """async (prompt) => {
  const run = await mob.start({ prompt });
  const events = await Array.fromAsync(run.events());
  return [await run.wait(), events];
}"""

SAME_IN_PYTHON = """
import json, sys, mobpack
events = []
report = mobpack.run(sys.argv[1], sys.argv[2], model="openai/test", on_event=events.append)
print(json.dumps([report.outputs, report.accounting, events]))
"""


# It never finishes an answer to the starter's prompts.
FOR_A_SMALL_MODEL = """
[mobpack]
name = "atlas"
version = "1.0.0"
[profiles.guide]
model = "openai/test"
instructions = "Answer in one short sentence."
[profiles.teacher]
model = "openai/test"
instructions = "Answer in one short sentence."
[flows.main.steps.capital]
role = "guide"
message = "What is the capital of {{ params.prompt }}?"
[flows.main.steps.language]
role = "teacher"
message = "What language is spoken in {{ params.prompt }}?"
[flows.main.steps.check]
role = "teacher"
depends_on = ["capital", "language"]
message = "Is this true? {{ steps.capital }}"
"""


def answer(body):
    """Depends on all that was asked, so equal answers mean equal requests."""
    asked = hashlib.sha256(json.dumps(body, sort_keys=True).encode()).hexdigest()[:16]
    return Answer(f"Révision {asked} of “{last_text(body)[:20]}” ✓")


def by_member(events):
    """What each member did, without ids, times and the order between members."""
    sequences = defaultdict(list)
    for kind in (event["kind"] for event in events):
        member = kind.get("identity") or kind.get("agent_identity")
        member = member or (kind.get("target") or {}).get("identity")
        steps = sequences[member or kind.get("step_id")]
        if kind["type"] == "text_delta" and steps[-1][0] == "text_delta":
            steps[-1] = ("text_delta", steps[-1][1] + kind["delta"])  # chunks may arrive together
        else:
            steps.append((kind["type"], kind.get("delta") or kind.get("text")))
    return sequences


def test_a_flow_gives_the_same_outputs_and_events_in_both(
    author, installed, starter_pack, bare_url, page, enter
):
    server = enter(ModelServer(answer))
    load_mob(page, bare_url, using(server))
    report, events = page.evaluate(RUN_AND_WATCH, PROMPT)

    command = [installed.with_name("python"), "-c", SAME_IN_PYTHON, starter_pack, PROMPT]
    env = server.env | {"MOBPACK_HOME": str(author.home)}
    done = subprocess.run(command, env=env, cwd=author.folder, capture_output=True, check=True)
    outputs, accounting, native_events = json.loads(done.stdout)

    assert report["status"] == "completed"
    assert len(outputs) == 3
    assert (report["outputs"], report["accounting"]) == (outputs, accounting)
    sequences = by_member(events)
    assert sequences == by_member(native_events)
    streamed = {
        text for steps in sequences.values() for kind, text in steps if kind == "text_delta"
    }
    assert streamed == set(outputs.values())

    arguments = ("run", starter_pack, "--prompt", PROMPT, "--model", "openai/test", "--json")
    printed = json.loads(author.mobpack(*arguments, env=server.env).stdout)
    assert printed.keys() == report.keys()
    assert printed["result"] == report["result"]


def with_a_prompt_changed(pack):
    """The same frames, with one letter of a prompt changed, and still as long as the index says."""
    frames, rest = [], pack
    while rest:
        reader = zstandard.ZstdDecompressor().decompressobj()
        content = reader.decompress(rest)
        frames.append((rest[: len(rest) - len(reader.unused_data)], content))
        rest = reader.unused_data
    frame, content = next(entry for entry in frames if b"GUARD" in entry[1])
    candidates = (
        zstandard.ZstdCompressor(level, write_checksum=True).compress(
            content.replace(b"GUARD", b"GUAR%c" % letter)
        )
        for level in range(1, 10)
        for letter in b"ABCEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
    )
    assert content.count(b"GUARD") == 1
    return pack.replace(frame, next(new for new in candidates if len(new) == len(frame)))


def test_a_pack_with_one_byte_of_a_prompt_changed_is_refused_in_both(author, page, enter):
    team = """
        [mobpack]
        name = "guarded"
        version = "1.0.0"
        [profiles.lead]
        model = "openai/test"
        instructions = "GUARD"
    """
    pack = author.pack(team)
    site = author.site(pack)
    altered = with_a_prompt_changed(pack.read_bytes())
    pack.write_bytes(altered)
    next(site.glob("static/pack-*/*")).write_bytes(altered)

    refusal = author.mobpack("run", pack, "-p", "Hi", "--model", "rehearsal", "--json", status=3)
    author.mobpack("web", "build", pack, "-o", "never", status=3)
    page.goto(enter(author.serve(site)))
    in_page = failure_of(page, "document.querySelector('mob-console').mob")

    in_terminal = json.loads(refusal.stdout)["error"]
    assert in_page["code"] == in_terminal["code"]
    assert "altered" in in_page["message"]
    assert in_page["message"] in in_terminal["message"]
    page.get_by_text("does not match its hash").wait_for()
    assert not (author.folder / "never").exists()


@pytest.mark.outside_data
def test_the_flow_runs_in_both_on_a_real_model_server(author, bare_template, page, enter):
    base_url, pack = enter(local_model()), author.pack(FOR_A_SMALL_MODEL)
    site = author.site(pack, "--template", bare_template)
    load_mob(page, enter(author.serve(site)), using(base_url))
    report, events = page.evaluate(RUN_AND_WATCH, "France")
    arguments = ("run", pack, "-p", "France", "--json")
    done = author.mobpack(*arguments, env={"OPENAI_BASE_URL": base_url})

    assert report["status"] == "completed", report["error"]
    assert "Paris" in report["outputs"]["capital"]
    assert len(report["outputs"]) == 3
    assert sum(event["kind"]["type"] == "text_delta" for event in events) > 3
    assert json.loads(done.stdout)["outputs"] == report["outputs"]  # the server is greedy


@pytest.mark.parametrize("python", ["3.11", "3.13"])
def test_the_commands_work_after_an_install_from_git(python, tmp_path, page, enter):
    command = install(tmp_path / "venv", f"git+{ROOT.as_uri()}", find_python(python))
    author = Author(tmp_path, [command])
    server = enter(ModelServer("Roll back."))
    author.mobpack("init", "team")
    author.mobpack("build", "team", "-o", "team.mobpack")
    author.mobpack("sign", "team.mobpack", "--key", "me.key")
    ran = author.mobpack("run", "team.mobpack", "-p", PROMPT, "-m", "openai/test", env=server.env)
    load_mob(page, enter(author.serve(author.site("team.mobpack"))) + "licenses.txt", using(server))

    assert (
        ran.stdout.strip() == page.evaluate("mob.run({ prompt: 'Hi' })")["result"] == "Roll back."
    )


def test_every_public_name_imports_without_an_extra(installed, tmp_path):
    subprocess.run(
        [installed.with_name("python"), "-c", "from mobpack import *"], cwd=tmp_path, check=True
    )
