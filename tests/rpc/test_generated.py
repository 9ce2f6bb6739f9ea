"""The docs and the TypeScript types say what the table says."""

from typing import Literal

import pytest
from msgspec import UNSET, Struct, UnsetType

from scripts.generate import generated
from scripts.typescript import Declarations


def test_no_generated_file_is_stale():
    stale = [path.name for path, text in generated().items() if path.read_text("utf-8") != text]
    assert stale == [], "run `make generate`"


class Sample(Struct, tag="sample"):
    pair: tuple[str, int]
    modes: tuple[Literal["a", "b"], ...] = ()
    note: str | UnsetType = UNSET


@pytest.mark.parametrize(("is_input", "modes"), [(True, "modes?"), (False, "modes")])
def test_a_default_may_be_left_out_only_by_the_sender(is_input, modes):
    assert Declarations().members(Sample, is_input=is_input) == [
        'type: "sample"',
        "pair: [string, number]",
        f'{modes}: ("a" | "b")[]',
        "note?: string",
    ]
