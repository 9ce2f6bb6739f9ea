"""Makes this version's fixtures, once, at its release: `python -m tests.released.freeze`.

Each archive holds what a user would have: a signed pack, its key pair (made for this and nothing
else), a home with trust, a grant, runs and a mob, a recorded case, and a browser's database.
"""

import asyncio
import json
import os
import tarfile
import tempfile
from importlib.metadata import version
from pathlib import Path
from unittest import mock

import mobpack
from e2e.sites import Author, chromium, load_mob, until, using
from mobpack.testing import ScriptedModel, reply, tool_call
from tests.model_server import Answer, ModelServer, last_text
from tests.scenarios.world import until as eventually

FOLDER = Path(__file__).parent
TEAM = """
[mobpack]
name = "frozen"
version = "1.0.0"

[profiles.writer]
model = "openai/test"
instructions = "Write."

[profiles.keeper]
model = "openai/test"
instructions = "Keep things."
external_addressable = true
runtime_mode = "turn_driven"
auto_compact_threshold = 1
tools = { builtins = true, memory = true, workgraph = true, python = ["stamp"] }

[tools.stamp]
function = "stamp.py:stamp"
approval = true

[flows.main.loops.twice]
steps = ["draft"]
until = "steps.draft == 'second'"
max_iterations = 2

[flows.main.steps.draft]
role = "writer"
message = "{{ params.prompt }} after {{ steps.draft }}"
"""
FILES = {
    "mobpack.toml": TEAM,
    "stamp.py": 'def stamp() -> str:\n    """Stamp it."""\n    return "stamped"\n',
}
BARE_PAGE = {
    "index.html": '<!doctype html><head><title>Bare</title><link rel="icon" href="data:,"></head>'
}
DUMP = """async () => {
  const done = (request) => new Promise((ok) => (request.onsuccess = () => ok(request.result)));
  const database = await done(indexedDB.open("frozen")), tables = {};
  for (const name of database.objectStoreNames) {
    const table = database.transaction(name).objectStore(name);
    const [keys, values] = await Promise.all([done(table.getAllKeys()), done(table.getAll())]);
    tables[name] = keys.map((key, at) => [key, Array.from(values[at])]);
  }
  return { version: database.version, tables };
}"""


def unpacked(archive, folder):
    with tarfile.open(archive) as files:
        files.extractall(folder, filter="data")
    return folder


def stall_in_the_second_round(body):
    return "first" if last_text(body).endswith("null") else Answer(hang=True)


async def fill_a_mob():
    def keeper(request):
        last = request.messages[-1]
        if last.text == "remember":
            note = tool_call("memory_save", name="colour", text="teal")
            message = tool_call("send_message", peer_id="other", body="held for you")
            return reply(note, tool_call("task_create", subject="Sweep"), message)
        return tool_call("stamp") if last.text == "stamp" else reply("noted", input_tokens=5)

    async def hang(_):
        await asyncio.Event().wait()

    model = ScriptedModel(keeper=keeper, writer=["first", hang])
    spec = mobpack.MobBootstrapSpec(definition="team.mobpack", default_llm_client=model)
    async with mobpack.open_mob(spec) as mob:
        await mob.identities.ensure(mobpack.MemberSpec("ada", "keeper", {"shift": "day"}))
        await mob.ensure_member("other", "keeper")
        await mob.wire("ada", "other")
        for text in "remember", *"abcdef":
            await mob.wait_work(await mob.send("ada", text))
        await mobpack.WorkGraph.of(mob).create("Fix the login")
        far_off = {"type": "once", "due_at_utc": "2200-01-01T00:00:00Z"}
        target = {"type": "flow", "flow_id": "main", "params": {"prompt": "later"}}
        await mobpack.Schedules.of(mob).create(far_off, target, name="one day")
        await mob.send("ada", "stamp", work_ref="stamping")
        await mob.start_run("interrupted")
        await eventually(lambda: mob.approvals() and len(model.requests_from("writer")) == 2)


def dump_a_browser(author):
    site = author.site("team.mobpack", "--allow", "python", "--template", author.write(BARE_PAGE))
    with (
        author.serve(site) as url,
        chromium() as browser,
        ModelServer(stall_in_the_second_round) as server,
    ):
        page = browser.new_page()
        load_mob(page, url, f"{{ ...{using(server)}, store: 'frozen' }}")
        page.evaluate("async () => void (await mob.start({ prompt: 'in a page' }))")
        until(page, lambda: len(server.requests) == 2)
        Path("browser.json").write_text(json.dumps(page.evaluate(DUMP)))


def anonymous(entry):
    skipped = entry.name.endswith(("home/cache", "-locks"))
    return None if skipped else entry.replace(uid=0, gid=0, uname="", gname="", deep=False)


def main():
    with tempfile.TemporaryDirectory() as folder:
        author = Author(folder)
        os.chdir(folder)
        os.environ["MOBPACK_HOME"] = str(author.home)
        author.pack(author.write(FILES)).rename("team.mobpack")
        author.mobpack("keygen", "-o", "gone.key")
        author.mobpack("trust", "revoke", "gone.key.pub")
        author.mobpack("allow", "add", "team.mobpack", "python")
        with ModelServer(["first", "second"]) as server:
            author.mobpack(
                "run", "team.mobpack", "-p", "finished", "--record", "case.json", env=server.env
            )
        with mock.patch("mobpack_runtime.state.log.SNAPSHOT_EVENTS", 20):
            asyncio.run(fill_a_mob())
        dump_a_browser(author)
        with tarfile.open(FOLDER / f"{version('mobpack')}.tar.gz", "x:gz") as archive:
            for name in [
                "team.mobpack",
                "me.key",
                "me.key.pub",
                "gone.key",
                "home",
                "case.json",
                "browser.json",
            ]:
                archive.add(name, filter=anonymous)


if __name__ == "__main__":
    main()
