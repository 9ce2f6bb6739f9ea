"""Python for the page: compiled by Pyodide itself, and split by when it is needed.

The format of a bundle is told in `mobpack_runtime/browser/bundles.py`.
"""

import ast
import io
import marshal
import sys
import zipfile
from collections.abc import Callable, Iterable, Mapping
from importlib import resources
from pathlib import Path

from mobpack.prices.cache import encoded_table
from mobpack.web import bytecode, node, probe
from mobpack.web.cache import Files, cached, content_key, read_folder
from mobpack.web.compiling import MARSHAL_VERSION, SELDOM_IMPORTED, statements
from mobpack.web.downloads import unzip

# What Python needs before it runs `sitecustomize`, which finds the rest.
_FIRST = ("encodings/__init__.pyc", "encodings/aliases.pyc", "encodings/utf_8.pyc")
_FINDER = "mobpack_runtime/browser/bundles.pyc"
# The probe's rehearsal imports none of these, and most first runs in the console do.
_FOR_A_FIRST_RUN = tuple(
    f"mobpack_runtime.{name}"
    for name in (
        "providers.client",
        "providers.chat",
        "prices.pricing",
        "rpc.wiring",
        "rpc.lookups",
    )
)
_FOR_FAULTS = {"_colorize", "logging", "traceback"}
_LATER = ("jsonschema", "linecache", "locale")
_SCHEMA_LIBRARIES = (
    "jsonschema",
    "jsonschema_specifications",
    "referencing",
    "rpds",
    "attr",
    "attrs",
)
# Each is fetched only when a file of its kind is read.
_READER_LIBRARIES = {
    "chardet": "charsets",
    "pypdf": "pdf",
    "mammoth": "word",
    "cobble": "word",
    "openpyxl": "excel",
    "et_xmlfile": "excel",
}
READER_BUNDLES = frozenset(_READER_LIBRARIES.values())
_READERS = tuple(
    f"mobpack_runtime.documents.{name}"
    for name in ("excel", "markup", "office", "pdf", "word", "word_margins", "word_numbering")
)
_FOR_TOOLS = ("mobpack_runtime.tools.python", "mobpack_runtime.browser.tools")
_FOR_PIECES = ("mobpack_runtime.pack.pieces", "mobpack_runtime.browser.pieces")
_FOR_PRICES = ("mobpack_runtime.prices", "mobpack_prices")
_SENT_AS_SOURCE = "tools/python/serving/"  # to the workers of Python tools
_RECIPE = (Path(__file__), bytecode.COMPILER, Path(probe.__file__), node.RUNNER)


def runtime_sources() -> Files:
    """The Python of the packages that go to the browser."""
    return {
        f"{package}/{path}": data
        for package in ("mobpack_runtime", "mobpack_signing")
        for path, data in read_folder(Path(str(resources.files(package)))).items()
        if path.endswith(".py") and not path.startswith(_SENT_AS_SOURCE)
    }


def python_files(
    pyodide: Files, wheels: Iterable[Files], boot_script: bytes, progress: Callable[[str], None]
) -> Files:
    """`python_stdlib.zip` and each bundle as `NAME.bin`. Raises MobpackError."""
    ours = runtime_sources() | {"mobpack_prices.py": b"TABLE = %r" % encoded_table()}
    theirs = {path: data for wheel in wheels for path, data in wheel.items() if _is_used(path)}
    recipe = {path.name: path.read_bytes() for path in _RECIPE}

    def make() -> bytes:
        progress("Compiling Python for the browser")
        library = unzip(pyodide["python_stdlib.zip"])
        pdf = {path: data for path, data in theirs.items() if path.startswith("pypdf/")}
        rest = {path: data for path, data in theirs.items() if path not in pdf}
        # Two shares that take about as long.
        files = bytecode.compile_all(pyodide, _sources(library | pdf), _sources(rest) | ours)
        files |= {path: data for path, data in theirs.items() if not path.endswith(".py")}
        magic = files.pop("magic")
        whole = pyodide | {"python.mjs": boot_script} | _write(files, magic, lambda _: "startup")
        stages, patterns = _trace(whole, ours)

        def bundle_of(module: str) -> str:
            if module.startswith(_FOR_TOOLS):
                return "tools"
            if module in _FOR_PIECES:
                return "pieces"
            if module.startswith(_FOR_PRICES):
                return "prices"
            package = module.partition(".")[0]
            if package == "tzdata":  # only for a schedule with a time zone
                return "zones"
            if package in _READER_LIBRARIES:
                return _READER_LIBRARIES[package]
            untraced = "seldom" if package in SELDOM_IMPORTED else "library"
            return "schemas" if package in _SCHEMA_LIBRARIES else stages.get(module, untraced)

        return marshal.dumps(_write(files, magic, bundle_of, patterns))

    key = content_key(pyodide, ours, theirs, recipe, boot_script)
    files: Files = marshal.loads(cached("python", key, make))
    return files


def _is_used(path: str) -> bool:
    unused = (".dist-info/", "/tests/", "/benchmarks/", ".pyi", "/py.typed")
    return not any(part in path for part in unused)


def _sources(files: Files) -> Files:
    return {path: data for path, data in files.items() if path.endswith(".py")}


def _trace(site: Files, ours: Files) -> tuple[dict[str, str], bytes]:
    """The bundle for each module that a real start and run import, or that the runtime may.

    With it come the regular expressions of that start and run, compiled.
    """
    pack, rehearsal = probe.rehearsal()
    ours = {path: source for path, source in ours.items() if _module(path) not in _READERS}
    stages = {
        "startup": [*_FOR_A_FIRST_RUN],
        "runtime": sorted({*map(_module, ours), *_standard_imports(ours), *_LATER} - _FOR_FAULTS),
        "faults": sorted(_FOR_FAULTS),
        "documents": [*_READERS, *_READER_LIBRARIES],  # with the standard modules that they need
    }
    calls = [node.Call("pack/info", imports=modules) for modules in stages.values()]
    steps = node.boot(site | pack, [*rehearsal, *calls])[len(rehearsal) :]
    found: dict[str, str] = {}
    for name, step in zip(stages, steps, strict=True):
        found = dict.fromkeys(step.modules, name) | found
    return found, bytes.fromhex(steps[0].patterns)


def _standard_imports(sources: Files) -> set[str]:
    """The standard modules that `sources` import anywhere, even inside a function."""
    names: set[str] = set()
    for source in sources.values():
        for part in statements(ast.parse(source)):
            if isinstance(part, ast.Import):
                names.update(alias.name for alias in part.names)
            elif isinstance(part, ast.ImportFrom) and part.module and not part.level:
                names.add(part.module)
    return {name for name in names if name.partition(".")[0] in sys.stdlib_module_names}


def _module(path: str) -> str:
    return path.partition(".")[0].removesuffix("/__init__").replace("/", ".")


def _write(
    files: Files, magic: bytes, bundle_of: Callable[[str], str], patterns: bytes = b""
) -> Files:
    bundles: dict[str, Files] = {}
    index = {}
    for path, data in sorted(files.items()):
        if path.endswith((".pyc", ".so")):
            bundle = bundle_of(_module(path))
            index[_module(path)] = (bundle, path)
        else:  # data goes with its package
            bundle = bundle_of(path.partition("/")[0])
        bundles.setdefault(bundle, {})[path] = data

    # Opening a library's bundle lists the rest of it, which keeps the first download small.
    inner = tuple(f"{package}." for package in (*_READER_LIBRARIES, *_SCHEMA_LIBRARIES, "tzdata"))
    index = {module: found for module, found in index.items() if not module.startswith(inner)}
    header = magic + (1).to_bytes(4, "little") + bytes(8)  # a .pyc with no source to check
    first = {path: header + files[path] for path in _FIRST}
    first["sitecustomize.pyc"] = header + files[_FINDER]
    first["index"] = marshal.dumps((index, patterns), MARSHAL_VERSION)
    written = {
        f"{name}.bin": marshal.dumps(part, MARSHAL_VERSION) for name, part in bundles.items()
    }
    return written | {"python_stdlib.zip": _zip(first)}


def zip_entry(name: str) -> zipfile.ZipInfo:
    """The same on every system, so that a site is too."""
    entry = zipfile.ZipInfo(name)
    entry.create_system = 3  # Unix
    return entry


def _zip(files: Mapping[str, bytes]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in files.items():
            archive.writestr(zip_entry(name), data)
    return buffer.getvalue()
