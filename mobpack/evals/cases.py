"""The cases of an evaluation."""

from typing import Any

import msgspec
from msgspec import Struct

from mobpack.testing.cases import Expectations


class EvalExpectations(Expectations, kw_only=True):
    rubric: str = ""


class EvalCase(Struct, kw_only=True, forbid_unknown_fields=True):
    """One line of JSON Lines."""

    id: str | int = ""
    description: str = ""
    flow: str | None = None
    params: dict[str, Any] = {}
    files: dict[str, str | list[str]] = {}  # by input, from the folder of the cases
    answers: dict[str, Any] = {}  # by a step's id or a question's text
    approve: list[str] = []  # the pack's tools whose every call is approved
    expect: EvalExpectations = msgspec.field(default_factory=EvalExpectations)
    rubric: str = ""  # taken here as well as in `expect`

    @property
    def whole_rubric(self) -> str:
        return "\n".join(filter(None, [self.expect.rubric.strip(), self.rubric.strip()]))

    @property
    def file_lists(self) -> dict[str, list[str]]:
        return {
            name: [given] if isinstance(given, str) else given for name, given in self.files.items()
        }


class PlacedCase(Struct, frozen=True):
    case: EvalCase
    place: str  # such as "line 3"
    delimiter: str = ""  # of the cells that it came from, if any

    @property
    def is_text(self) -> bool:
        """Cells do not say what type a value has."""
        return bool(self.delimiter)

    @property
    def name(self) -> str:
        return str(self.case.id) or self.case.description or self.place
