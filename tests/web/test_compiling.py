"""Bytecode for the page keeps the line of every instruction."""

import asyncio.base_events
import typing
from pathlib import Path
from types import CodeType

import pytest

from mobpack.web.compiling import compiled


def lines_of(code):
    inner = [lines_of(each) for each in code.co_consts if isinstance(each, CodeType)]
    return [position[0] for position in code.co_positions()], inner


@pytest.mark.parametrize("module", [asyncio.base_events, typing])
def test_each_instruction_keeps_its_line(module):
    source = Path(module.__file__).read_bytes()
    usual = compile(source, "module.py", "exec", dont_inherit=True, optimize=2)

    assert lines_of(compiled("module.py", source)) == lines_of(usual)


def test_a_traceback_names_the_line_that_failed():
    source = b"def fail():\n" + b"\n" * 5000 + b"    raise KeyError\nfail()\n"
    with pytest.raises(KeyError) as caught:
        exec(compiled("mobpack_runtime/module.py", source), {})

    assert caught.tb.tb_next.tb_next.tb_lineno == 5002
