"""The part of a site that is the same for every pack: Pyodide, our Python and our scripts."""

from collections.abc import Callable
from importlib import resources
from pathlib import Path

import msgspec
from msgspec import Struct

from mobpack.web.bundles import READER_BUNDLES, python_files
from mobpack.web.cache import Files, read_folder
from mobpack.web.console import console_files, first_screen
from mobpack.web.downloads import PYODIDE_ABI, Downloads
from mobpack.web.folder import compressing, hashed
from mobpack.web.licenses import license_text
from mobpack.web.symbols import needed_symbols
from mobpack_runtime.limits.web import PACK_HEAD_BYTES
from mobpack_runtime.team import Team
from mobpack_runtime.team.definition.file_reads import file_inputs_of

_AT_THE_ROOT = {
    "mobpack.js": "entry.js",
    "mob-console.js": "console-entry.js",
    "mobpack.d.ts": "mobpack.d.ts",
}
_IN_THE_WORKER = ("worker.js", "python.js")


class RuntimeFiles(Struct):
    files: Files  # by path in the site
    runtime_script: str
    console_script: str
    interpreter: str  # Pyodide's folder
    preload: list[str]  # the modules that the page needs first
    bundles: dict[str, str]  # path by name
    large: list[str]  # the paths of the interpreter's large files
    for_node: Files  # the same interpreter and bundles, laid out for `node.boot`

    def unused_by(self, team: Team) -> set[str]:
        """The paths of the bundles that the team has no use for."""
        has_assets = team.pack and any(map(_may_be_a_document, team.pack.files))
        meets_documents = has_assets or file_inputs_of(team.input_schema) or "python" in team.powers
        names = ["seldom"] if meets_documents else ["seldom", *READER_BUNDLES]
        return {self.bundles[name] for name in names}


def _may_be_a_document(path: str) -> bool:
    """A skill's own text was read as UTF-8 when the pack was built."""
    is_skill = path.startswith("skills/") and path.endswith(".md") and path.count("/") == 1
    return "/" in path and not is_skill


def runtime_files(
    downloads: Downloads, progress: Callable[[str], None], *, has_tools: bool = False
) -> RuntimeFiles:
    """Raises MobpackError."""
    scripts = read_folder(Path(str(resources.files("mobpack_runtime.browser") / "js")))
    pyodide = downloads.pyodide()
    wheels = downloads.wheels()
    console, libraries = console_files(downloads)
    # Some hosts call `.mjs` plain text, which a browser will not run.
    interpreter = {name.replace(".mjs", ".js"): data for name, data in pyodide.items()}
    del interpreter["python_stdlib.zip"]
    _, interpreter_files = hashed("pyodide", interpreter)
    with compressing(interpreter_files):  # while Pyodide starts, which leaves a core idle
        python = python_files(
            pyodide, [files for _, files in wheels], scripts["python.js"], progress
        )
    if not has_tools:
        del python["tools.bin"]
    site = {name: scripts.pop(source) for name, source in _AT_THE_ROOT.items()}
    site["licenses.txt"] = license_text([*wheels, *libraries])

    def add(name: str, files: Files) -> str:
        folder, placed = hashed(name, files)
        site.update(placed)
        return folder

    # A folder each, so that a change to one leaves the others in visitors' caches.
    paths = {name: add("python", {name: data}) + name for name, data in python.items()}
    stdlib = paths.pop("python_stdlib.zip")
    bundles = {name.removesuffix(".bin"): path for name, path in paths.items()}
    first = [pyodide["pyodide.asm.wasm"], python["python_stdlib.zip"], python["startup.bin"]]
    pyodide_folder = add("pyodide", interpreter)
    extensions = [
        data for _, files in wheels for path, data in files.items() if path.endswith(".so")
    ]
    described = {
        "abi": PYODIDE_ABI,
        "pyodide": pyodide_folder,
        "stdlib": stdlib,
        "bundles": bundles,
        "downloadBytes": sum(map(len, first)),
        "symbols": needed_symbols(pyodide["pyodide.asm.mjs"], extensions),
        "packHeadBytes": PACK_HEAD_BYTES,
    }
    modules = {name: data for name, data in scripts.items() if name.endswith(".js")}
    modules["files.js"] = b"export default %s;\n" % msgspec.json.encode(described, order="sorted")
    runtime = add("runtime", modules)
    console_folder = add("console", console)
    return RuntimeFiles(
        files=site,
        runtime_script=f"{runtime}load.js",
        console_script=f"{console_folder}console.js",
        preload=[
            *(console_folder + name for name in first_screen(console)),
            *(runtime + name for name in modules if name not in _IN_THE_WORKER),
        ],
        interpreter=pyodide_folder,
        bundles=bundles,
        large=[stdlib, *(pyodide_folder + name for name in interpreter if ".asm." in name)],
        for_node=pyodide | python | {"python.mjs": scripts["python.js"]},
    )
