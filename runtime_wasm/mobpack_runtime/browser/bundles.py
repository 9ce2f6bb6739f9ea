"""Importing from a site's bundles. A site runs this as `sitecustomize`, so it imports little.

A bundle is a marshalled dict of files by path, in which a module is its marshalled code. That loads
much faster than a zip, whose importer is Python and reads each module twice. Bundles that the page
did not download at the start are fetched when a module in them is first imported.
"""

# ruff: noqa: PTH110, PTH123, PTH107, PTH103, PTH120

import gc
import marshal
import os
import sys
from _frozen_importlib import ModuleSpec
from _frozen_importlib_external import ExtensionFileLoader, SourcelessFileLoader

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType

DOWNLOADED = "/lib/bundles"
FILES = "/lib/files"

_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"


class CodeLoader(SourcelessFileLoader):
    def __init__(self, name: str, path: str, code: bytes) -> None:
        super().__init__(name, path)
        self._code = code

    def get_code(self, fullname: str) -> "CodeType":
        code: CodeType = marshal.loads(self._code)
        return code


class BundleFinder:
    def __init__(self, index: dict[str, tuple[str, str]]) -> None:
        self.index = index  # a module's bundle, and its path there
        self.found: list[str] = []
        self._bundles: dict[str, dict[str, bytes]] = {}

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        """Raises ImportError if the module's bundle cannot be fetched."""
        if name not in self.index:
            return None
        bundle, file = self.index[name]
        files = self._bundles.get(bundle) or self._open(bundle)
        self.found.append(name)
        origin = f"{FILES}/{file}"
        if file.endswith(".so"):
            spec = ModuleSpec(name, ExtensionFileLoader(name, origin), origin=origin)
        else:
            spec = ModuleSpec(name, CodeLoader(name, origin, files[file]), origin=origin)
        spec.has_location = True
        if file.endswith("/__init__.pyc"):
            spec.submodule_search_locations = [origin.rpartition("/")[0]]
        return spec

    def _open(self, bundle: str) -> dict[str, bytes]:
        downloaded = f"{DOWNLOADED}/{bundle}"
        if not os.path.exists(downloaded):
            from mobpack_host import downloadBundle  # type: ignore[import-not-found]

            if problem := downloadBundle(bundle):
                raise ImportError(problem)
        with open(downloaded, "rb") as source:
            data = source.read()
        if data.startswith(_ZSTD_MAGIC):  # in a page that is one file
            from _zstd import ZstdDecompressor  # type: ignore[import-not-found]

            data = ZstdDecompressor().decompress(data)
        files: dict[str, bytes] = marshal.loads(data)
        os.remove(downloaded)
        for file in files:
            if file.endswith((".pyc", ".so")):
                module = file.partition(".")[0].removesuffix("/__init__").replace("/", ".")
                self.index[module] = (bundle, file)
        for file in [file for file in files if not file.endswith(".pyc")]:
            os.makedirs(os.path.dirname(f"{FILES}/{file}"), exist_ok=True)
            with open(f"{FILES}/{file}", "wb") as copy:
                copy.write(files.pop(file))
        self._bundles[bundle] = files
        return files


def put_off(name: str) -> None:
    """Let `import name` succeed at once, and load the module when something in it is used."""

    def first_use(attribute: str) -> object:
        if attribute.startswith("__"):  # the import system is only looking
            raise AttributeError(attribute)
        if sys.modules[name] is stand_in:
            del sys.modules[name]
        return getattr(__import__(name), attribute)

    stand_in = type(sys)(name)  # a module, without importing `types`
    sys.modules[name] = stand_in
    stand_in.__getattr__ = first_use  # type: ignore[method-assign]


if __name__ == "sitecustomize":
    gc.disable()  # imports make no garbage worth looking for; the worker turns it on again
    finder = BundleFinder(marshal.loads(__loader__.get_data("index")))  # type: ignore[name-defined]
    put_off("_colorize")  # for tracebacks, and a sixth of all the time spent importing
    put_off("locale")  # asyncio imports it through subprocess, which a page never uses
    # This keeps asyncio from importing ssl. The worker removes it once asyncio is loaded.
    sys.modules["ssl"] = None  # type: ignore[assignment]
    sys.meta_path.insert(2, finder)  # after built-in and frozen modules
