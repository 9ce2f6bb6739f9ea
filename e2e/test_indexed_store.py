"""The store on a real IndexedDB answers as the one in memory does."""

from e2e.sites import plain_host
from mobpack.web.bundles import runtime_sources
from mobpack.web.cache import write_folder
from mobpack.web.downloads import PYODIDE, Downloads

SCRIPT = """
import sys

sys.path.insert(0, "/runtime")
from mobpack_runtime.browser.store import IndexedStore
from mobpack_runtime.store.memory import MemoryStore

names = ["mob/a/events", "mob/a/s/1", "mob/a+b/events", "mob/ab/events", "mob/a", "other/x"]
answers = []
for store in await IndexedStore.open("test"), MemoryStore():
    await store.commit([(name, 1, b"row") for name in names], dict.fromkeys(names, b"text"))
    before = await store.folders("mob/")
    await store.erase("mob/a+", "mob/a/")
    await store.erase()
    documents = [key for key, _ in await store.scan("")]
    streams = sorted([name for name in names if await store.read(name, 0, 9)])
    answers.append([before, await store.folders("mob/"), documents, streams])
answers
"""
RUN = """async ({ sources, script }) => {
  const { loadPyodide } = await import("/pyodide.mjs");
  const pyodide = await loadPyodide();
  for (const [path, text] of Object.entries(sources)) {
    pyodide.FS.mkdirTree(`/runtime/${path.replace(/[^/]*$/, "")}`);
    pyodide.FS.writeFile(`/runtime/${path}`, text);
  }
  return (await pyodide.runPythonAsync(script)).toJs();
}"""


def test_listing_and_erasing(page, enter, author, tmp_path, monkeypatch):
    monkeypatch.setenv("MOBPACK_HOME", str(author.home))
    write_folder(tmp_path / "site", Downloads(None, print).npm(PYODIDE))
    page.goto(enter(plain_host(tmp_path / "site")))
    sources = {path: data.decode() for path, data in runtime_sources().items()}
    indexed, in_memory = page.evaluate(RUN, {"sources": sources, "script": SCRIPT})
    left = ["mob/a", "mob/ab/events", "other/x"]
    assert indexed == in_memory == [["a", "a+b", "ab"], ["a", "ab"], left, left]
