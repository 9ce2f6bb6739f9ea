"""Regular expressions that the build has compiled, as it has the bytecode.

`re` compiles in Python, and those of a start and a first run took a tenth of their time.
"""

import _sre  # type: ignore[import-not-found]
import marshal
import re
from typing import Any

_compiler: Any = re._compiler  # type: ignore[attr-defined]
_seen: dict[tuple[object, int], tuple[Any, ...]] = {}


def use(table: bytes) -> None:
    """`table` is what `recorded` gave. With none, this records."""
    known = marshal.loads(table) if table else {}
    compile_anew = _compiler.compile
    make = _sre.compile

    def compile_known(pattern: object, flags: int = 0) -> object:
        if arguments := known.get((pattern, flags)):
            return make(pattern, *arguments)
        return compile_anew(pattern, flags)

    def compile_and_record(pattern: object, flags: int = 0) -> object:
        def record(source: Any, final_flags: int, code: list[int], *groups: Any) -> object:
            _seen[source, int(flags)] = (int(final_flags), list(map(int, code)), *groups)
            return make(source, final_flags, code, *groups)

        _sre.compile = record
        try:
            return compile_anew(pattern, flags)
        finally:
            _sre.compile = make

    _compiler.compile = compile_known if table else compile_and_record


def recorded() -> str:
    return marshal.dumps(_seen, 2).hex()
