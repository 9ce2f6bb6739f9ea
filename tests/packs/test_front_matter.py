"""A SKILL.md as it comes from a web page or another editor."""

import pytest

import mobpack

TEAM = """
[mobpack]
name = "t"
version = "1.0.0"
[profiles.a]
model = "openai/x"
skills = ["skills/triage/SKILL.md"]
"""


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("---\nname: triage\ndescription:\xa0Sorts\n---\n", "line 3 holds a no-break space"),
        ("---\nname:\xa0triage\ndescription:\xa0Sorts\n---\n", "line 2 holds a no-break space"),
        ("---\nname: triage\ndescription: \x1b[1mSorts\n---\n", "line 3 holds the control"),
        ("---\nname: triage\nmetadata:\n\tby: me\n---\n", "line 4 holds a tab"),
        ("---\nname: triage\nlicense: a\xa0b\ndescription: a: b\n---\n", "line 4 is not YAML"),
        ("\n---\nname: triage\ndescription: Sorts\n---\n", "start the file with the lines"),
    ],
)
def test_what_cannot_be_seen_is_named(tmp_path, text, said):
    (tmp_path / "mobpack.toml").write_text(TEAM)
    (tmp_path / "skills/triage").mkdir(parents=True)
    (tmp_path / "skills/triage/SKILL.md").write_bytes(text.encode())
    (problem,) = mobpack.validate(tmp_path).diagnostics
    assert said in str(problem)
