"""Importing from a site's bundles. A site runs this as `sitecustomize`, so it imports little.

A bundle is a marshalled dict of files by path, in which a module is its marshalled code. That loads
much faster than a zip, whose importer is Python and reads each module twice. Bundles that the page
did not download at the start are fetched when a module in them is first imported.
"""

# ruff: noqa: PTH110, PTH123, PTH107, PTH103, PTH120

import _frozen_importlib
import gc
import marshal
import os
import sys
from _frozen_importlib import ModuleSpec
from _frozen_importlib_external import ExtensionFileLoader, SourcelessFileLoader

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType, ModuleType
    from typing import Any

DOWNLOADED = "/lib/bundles"
FILES = "/lib/files"

_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"


class BundleLoader(SourcelessFileLoader):
    def __init__(self, name: str, path: str, finder: "BundleFinder") -> None:
        super().__init__(name, path)
        self._finder = finder

    def get_code(self, fullname: str) -> "CodeType":
        code: CodeType = marshal.loads(self._finder.read(self.name))
        return code

    def exec_module(self, module: "ModuleType") -> None:
        """Raises ImportError if the module's bundle cannot be fetched."""
        if put_off and put_off.is_put_off(self.name):
            put_off.put_off(module, self._run)
        else:
            self._run(module)

    def _run(self, module: "ModuleType") -> None:
        exec(self.get_code(self.name), vars(module))


class BundleFinder:
    def __init__(self, index: dict[str, tuple[str, str]]) -> None:
        self.index = index  # a module's bundle, and its path there
        self.found: list[str] = []  # those that were read
        self._bundles: dict[str, dict[str, bytes]] = {}
        self._find_elsewhere = _frozen_importlib._find_and_load  # type: ignore[attr-defined]

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in self.index:
            return None
        file = self.index[name][1]
        origin = f"{FILES}/{file}"
        if file.endswith(".so"):
            self.read(name)
            spec = ModuleSpec(name, ExtensionFileLoader(name, origin), origin=origin)
        else:
            spec = ModuleSpec(name, BundleLoader(name, origin, self), origin=origin)
        spec.has_location = True
        if file.endswith("/__init__.pyc"):
            spec.submodule_search_locations = [origin.rpartition("/")[0]]
        return spec

    def find_and_load(self, name: str, import_parent: object) -> "ModuleType":
        """In place of importlib's, which spends more on locks than a small module takes to run."""
        parent, _, child = name.rpartition(".")
        is_plain = name in self.index and not self.index[name][1].endswith(".so")
        if name in sys.modules or not is_plain or (parent and not sys.modules.get(parent)):
            return self._find_elsewhere(name, import_parent)  # type: ignore[no-any-return]
        spec = self.find_spec(name)
        assert spec and spec.loader
        module = sys.modules[name] = type(sys)(name)
        vars(module).update(
            __spec__=spec, __loader__=spec.loader, __package__=spec.parent, __file__=spec.origin
        )
        if spec.submodule_search_locations:
            module.__path__ = spec.submodule_search_locations
        try:
            spec.loader.exec_module(module)
        except BaseException:
            sys.modules.pop(name, None)
            raise
        module = sys.modules[name]  # which it may have replaced
        if parent:
            setattr(sys.modules[parent], child, module)
        return module

    def read(self, name: str) -> bytes:
        """A module's code. Raises ImportError if its bundle cannot be fetched."""
        bundle, file = self.index[name]
        files = self._bundles.get(bundle) or self._open(bundle)
        self.found.append(name)
        return files.get(file, b"")  # an extension is on disk by now

    def load_now(self, name: str) -> None:
        """For the build, which learns from `found` what a module needs."""
        __import__(name)
        put_off.load(sys.modules[name])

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


put_off: "Any" = None

if __name__ == "sitecustomize":
    gc.disable()  # imports make no garbage worth looking for; the worker turns it on again
    index, compiled_patterns = marshal.loads(__loader__.get_data("index"))  # type: ignore[name-defined]
    finder = BundleFinder(index)
    sys.meta_path.insert(2, finder)  # after built-in and frozen modules
    _frozen_importlib._find_and_load = finder.find_and_load  # type: ignore[attr-defined]
    from mobpack_runtime.browser import put_off  # noqa: I001
    from mobpack_runtime.browser import patterns

    patterns.use(compiled_patterns)
