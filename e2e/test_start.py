"""What a page's start leaves out, and that a first run does not have to make up for it."""

import json

from e2e.consoles import Console
from e2e.sites import READY, plain_host
from e2e.test_bundle import KEEP_PYODIDE
from mobpack.web.cache import read_folder, write_folder
from tests.model_server import ModelServer

READ_SO_FAR = "pyodide._api.sys.modules.get('sitecustomize').finder.found.toJs()"
HEAVY = {"inspect", "logging", "socket", "traceback", "pathlib", "dataclasses", "threading"}
FOR_ADDRESSES = {"urllib", "urllib.parse", "ipaddress"}
PATTERNS = """
import json, marshal, re, sitecustomize
known = marshal.loads(sitecustomize.compiled_patterns)
kept = [re._compiler.compile(*key) for key in known]
anew = [re._compiler.compile(re._parser.parse(*key), key[1]) for key in known]
def facts(pattern):
    text = "<think>a-1 ```\\n{'b': 0x1f} 12:30:00 ../é"
    found = pattern.findall(text if isinstance(source, str) else text.encode())
    return pattern.flags, dict(pattern.groupindex), found
same = []
for (source, _), ours, theirs in zip(known, kept, anew):
    same.append(facts(ours) == facts(theirs))
json.dumps(same)
"""


def test_a_first_run_needs_nothing_that_the_start_put_off(starter_site, tmp_path, page, enter):
    # A site runs no Python but ours, so this copy is given a way in.
    files = read_folder(starter_site)
    (boot,) = (path for path in files if path.endswith("/python.js"))
    files[boot] = files[boot].replace(b"pyodide._api.on_fatal", KEEP_PYODIDE)
    write_folder(tmp_path, files)
    server, served = enter(ModelServer(lambda _: "Roll back.")), []
    page.goto(enter(plain_host(tmp_path, requests=served)))
    page.evaluate(READY)
    (worker,) = page.workers
    at_ready = worker.evaluate(READ_SO_FAR)

    console = Console(page)
    console.use(server, key="sk-typed")
    console.run()
    console.result.get_by_text("Roll back.").wait_for()

    later = worker.evaluate(READ_SO_FAR)[len(at_ready) :]
    assert not HEAVY.intersection(at_ready)
    assert {name for name in later if not name.startswith("mobpack_")} <= FOR_ADDRESSES
    bundles = [path.rpartition("/")[2] for path in served if path.endswith(".bin")]
    assert bundles == ["startup.bin", "prices.bin"], " ".join(later)
    same = json.loads(worker.evaluate("(code) => pyodide.runPython(code)", PATTERNS))
    assert len(same) > 20 and all(same)
