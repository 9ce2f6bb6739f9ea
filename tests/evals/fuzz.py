"""What the reader of cases must do with any bytes."""

from contextlib import suppress

from mobpack.evals.cells import params_in_cells
from mobpack.evals.planning import fingerprint
from mobpack.evals.reading import parse_cases
from mobpack_runtime.errors import InputError
from mobpack_runtime.team import team_from_definition

STEP = {"role": "w", "message": "{{ params.prompt }} in {{ params.Country }}"}
TEAM = team_from_definition(
    {"id": "t", "profiles": {"w": {"model": "gpt-x"}}, "flows": {"main": {"steps": {"s": STEP}}}}
)
SEEDS = [
    b'{"id":1,"params":{"prompt":"a"},"files":{"d":"x"},"expect":{"result_schema":{"type":"null"}}}',
    b'Title\r\nid;Prompt;country;outputs.s;result_schema;max_tokens\r\n1;"a;\n""b";7;x;{};5\r\n',
    "prompt\tfiles.d\tstatus\ttools_called\né\ta\tFailed\tx, y\n".encode("utf-16"),
]


def check(data):
    """Any file gives cases that can be planned, or an error that names it."""
    try:
        cases = parse_cases("cases.txt", data, [TEAM])
    except InputError as error:
        assert "cases.txt" in str(error)
        return
    assert cases
    for placed in cases:
        fingerprint(placed.case)
        if placed.is_text:
            with suppress(InputError):
                fingerprint(params_in_cells(TEAM, placed))
