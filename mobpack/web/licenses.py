"""A site's `licenses.txt`."""

import re
from collections.abc import Iterable
from importlib import metadata

from mobpack.web.cache import Files
from mobpack.web.downloads import PYODIDE, Package

_LICENSE_FILE = re.compile(r"(^|/)(licen[cs]e|copying|notice)[^/]*$|\.LEGAL\.txt$", re.IGNORECASE)

# Pyodide's package holds no licence text, so this says what is in it and where the texts are.
_PYODIDE_NOTICE = f"""\
Pyodide is under the Mozilla Public License 2.0: https://mozilla.org/MPL/2.0/
Its source is at https://github.com/pyodide/pyodide/tree/{PYODIDE.version}

It contains CPython and its standard library, copyright (c) 2001 Python Software Foundation, all
rights reserved, under the PSF License Version 2. This site holds them compiled to bytecode, without
docstrings. That licence, and those of the libraries built into CPython, are at
https://docs.python.org/3.14/license.html

It is built with Emscripten, under the MIT License:
https://github.com/emscripten-core/emscripten/blob/main/LICENSE"""


def license_text(packages: Iterable[tuple[Package, Files]]) -> bytes:
    ours = metadata.distribution("mobpack")
    prices = metadata.distribution("genai-prices")
    sections = {
        f"mobpack {ours.version}": ours.read_text("licenses/LICENSE") or "MIT License",
        f"{PYODIDE.name} {PYODIDE.version}": _PYODIDE_NOTICE,
        f"genai-prices {prices.version}": prices.read_text("licenses/LICENSE") or "MIT License",
    }
    for package, files in packages:
        texts = {data.decode(): None for path, data in files.items() if _LICENSE_FILE.search(path)}
        if not texts:  # its metadata names the licence and the author
            texts = {data.decode(): None for path, data in files.items() if "/METADATA" in path}
        sections[f"{package.name} {package.version}"] = "\n\n".join(texts)
    parts = [section(name, text) for name, text in sections.items()]
    return "\n\n".join(["The software in this site, and its licences.\n", *parts]).encode()


def section(name: str, text: str) -> str:
    return f"{name}\n{'=' * len(name)}\n\n{text.strip()}\n"
