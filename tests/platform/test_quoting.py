"""Suggested commands, for each shell. cmd.exe also reads one, in e2e/test_windows.py."""

import pytest

from mobpack.platform.quoting import join, quote_for


@pytest.mark.parametrize(
    ("word", "cmd", "powershell", "pwsh"),
    [
        (r"read:C:\Zoë", r"read:C:\Zoë", r"read:C:\Zoë", r"read:C:\Zoë"),
        ("", '""', "''", "''"),
        ("a&b", '"a&b"', "'a&b'", "'a&b'"),
        ("my files\\", r'"my files\\"', r"'my files\\'", r"'my files\'"),
        ("%OS% & $x", '"%"OS"% & $x"', "'%OS% & $x'", "'%OS% & $x'"),
        ('a"&b', '"a""&b"', "'a\\\"&b'", "'a\"&b'"),
        ("it's\nso", '"it\'s so"', "'it''s\nso'", "'it''s\nso'"),
    ],
)
def test_a_word_stays_one_word(word, cmd, powershell, pwsh):
    quoted = [quote_for(shell, word) for shell in ("cmd", "powershell", "pwsh")]

    assert quoted == [cmd, powershell, pwsh]


def test_elsewhere_the_shell_is_posix():
    assert join(["--output", "my $files"]) == "--output 'my $files'"
