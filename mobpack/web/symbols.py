"""The few of Pyodide's thousands of C functions that the runtime's worker can come to call.

Emscripten spends time on each at every start, so `browser/js/worker.js` shows it only these. The
workers of Python tools, which may load any wheel, keep them all.
"""

import re
from collections import Counter
from collections.abc import Iterable

_WORD = re.compile(rb"\w+")
_ASSIGNING = re.compile(rb"function assignWasmExports\(.*?\}")
_LOOKUP = re.compile(rb'wasmExports\["(\w+)"\]')
_ASSIGNMENT = re.compile(rb'(\w+)=(?:Module\["\w+"\]=)?wasmExports\["(\w+)"\]')


def needed_symbols(glue: bytes, extensions: Iterable[bytes]) -> list[str]:
    """Those that Pyodide's own script or one of our extension modules names."""
    (assigning,) = _ASSIGNING.findall(glue)
    rest = glue.replace(assigning, b"")
    mentions = Counter(_WORD.findall(rest))
    imported = {word for extension in extensions for word in _WORD.findall(extension)}
    imported |= {word[1:] for word in imported}  # the length before a name may look like a letter
    needed = {
        name
        for variable, name in _ASSIGNMENT.findall(assigning)
        # Each variable is mentioned once where it is declared.
        if mentions[variable] > 1 or (name != variable and name in mentions) or name in imported
    }
    return sorted(name.decode() for name in {*needed, *_LOOKUP.findall(rest)})
