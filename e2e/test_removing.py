"""Removing runs and mobs from a page's store."""

from e2e.sites import failure_of, load_mob, using
from tests.model_server import ModelServer

STORED_TEXT = """async () => {
  const result = (request) =>
    new Promise((done) => (request.onsuccess = () => done(request.result)));
  let text = "";
  for (const { name } of await indexedDB.databases()) {
    const database = await result(indexedDB.open(name));
    for (const table of database.objectStoreNames) {
      const values = await result(database.transaction(table).objectStore(table).getAll());
      text += values.map((value) => new TextDecoder().decode(value)).join();
    }
    database.close();
  }
  return text;
}"""


def test_a_page_removes_runs_that_another_tab_keeps_open(bare_url, page, enter):
    settings = using(enter(ModelServer("Fine.")))
    load_mob(page, bare_url, settings)
    first = page.evaluate("mob.run({ prompt: 'MARKER-1' })")["run_id"]
    page.evaluate("mob.run({ prompt: 'MARKER-2' })")
    named = page.evaluate("mob.run({ prompt: 'MARKER-3', mob: 'desk' })")["run_id"]
    other = page.context.new_page()
    load_mob(other, bare_url, settings)

    def markers():
        text = other.evaluate(STORED_TEXT)
        return [number for number in (1, 2, 3) if f"MARKER-{number}" in text]

    other.evaluate(f"mob.rpc('run/rm', {{ run_ids: ['{first}'] }})")
    assert markers() == [2, 3]
    assert (
        failure_of(other, f"mob.rpc('run/rm', {{ run_ids: ['{named}'] }})")["code"] == "shared_mob"
    )
    page.evaluate("mob.rpc('run/prune', { older_than: 0 })")
    assert markers() == [3]
    assert [m["mob_id"] for m in other.evaluate("mob.rpc('mob/list_stored')")["mobs"]] == ["desk"]
    other.evaluate("mob.rpc('mob/destroy', { mob_id: 'desk' })")
    assert markers() == []
    assert page.evaluate("mob.run({ prompt: 'Again', mob: 'desk' })")["result"] == "Fine."
