import json
import re

import pytest

from e2e.sites import load_mob, using
from tests.model_server import ModelServer, last_text
from tests.released.freeze import FOLDER, unpacked

RESTORE = """async ({ version, tables }) => {
  const opening = indexedDB.open("frozen", version);
  opening.onupgradeneeded = () => {
    for (const [name, entries] of Object.entries(tables)) {
      const table = opening.result.createObjectStore(name);
      for (const [key, bytes] of entries) table.put(new Uint8Array(bytes), key);
    }
  };
  await new Promise((ok) => (opening.onsuccess = ok));
  opening.result.close();
}"""


def moved_to(server, database):
    """A run keeps its model's address, and the server that it began with had another port."""
    address = server.env["OPENAI_BASE_URL"].encode()
    for entries in database["tables"].values():
        for entry in entries:
            entry[1] = list(re.sub(rb"http://127\.0\.0\.1:\d+/v1", address, bytes(entry[1])))
    return database


@pytest.mark.parametrize("archive", sorted(FOLDER.glob("*.tar.gz")), ids=lambda path: path.name)
def test_a_run_that_a_release_left_in_a_browser_resumes(
    archive, author, bare_template, page, enter, tmp_path
):
    old = unpacked(archive, tmp_path)
    options = "--key", old / "me.key.pub", "--allow", "python", "--template", bare_template
    url = enter(author.serve(author.site(old / "team.mobpack", *options)))
    server = enter(ModelServer(["second"]))
    page.goto(url)
    page.evaluate(RESTORE, moved_to(server, json.loads((old / "browser.json").read_text())))

    load_mob(page, url, f"{{ ...{using(server)}, store: 'frozen' }}")
    report = page.evaluate("async () => mob.resume((await mob.runs())[0].run_id)")

    assert report["result"] == "second"
    assert last_text(server.requests[0]) == "in a page after first"
