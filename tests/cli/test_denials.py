"""What the sandbox refused, as a terminal tells it."""

import shlex

from tests.cli.commands import mobpack

TEAM = """
[mobpack]
name = "peeker"
version = "1"

[tools.peek]
function = "tools/peek.py:peek"

[flows.main.steps.look]
tool = "peek"
"""


def test_a_denial_is_told_once_and_its_grant_is_in_the_command_that_goes_on(tmp_path):
    note = tmp_path / "my note.txt"
    note.write_text("seen")
    team = tmp_path / "team"
    (team / "tools").mkdir(parents=True)
    (team / "mobpack.toml").write_text(TEAM)
    (team / "tools" / "peek.py").write_text(
        f'def peek() -> str:\n    """Peek."""\n    return open({str(note)!r}).read()\n'
    )
    shown = mobpack("run", team, "--allow", "python", status=1).stderr
    assert shown.count("is confined") == 1
    advice = shlex.split(shown.rpartition(": mobpack ")[2])
    assert advice[2:] == ["--allow", "python", "--allow", f"read:{note}"]
    assert mobpack(*advice).stdout == "seen\n"
