"""Having Pyodide compile a site's Python, which is most of the work of a first build."""

import marshal
from pathlib import Path

from mobpack.web import compiling, node
from mobpack.web.cache import Files, cached_all, content_key

COMPILER = Path(compiling.__file__)


def compile_all(pyodide: Files, *shares: Files) -> Files:
    """Each `NAME.py` as `NAME.pyc`, and `magic`. Each share of the sources has a thread."""
    script = COMPILER.read_text(encoding="utf-8")

    def make(missing: list[Files]) -> list[bytes]:
        inputs = [marshal.dumps(sources, compiling.MARSHAL_VERSION) for sources in missing]
        return node.run_bare_script([pyodide | {"input": each} for each in inputs], script)

    by_key = {content_key(pyodide, sources, script): sources for sources in shares}
    compiled = map(marshal.loads, cached_all("bytecode", by_key, make))
    return {path: code for share in compiled for path, code in share.items()}
