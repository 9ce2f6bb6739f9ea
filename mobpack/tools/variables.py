"""What a child process gets of our environment. A secret can have any name, so little."""

import os
from collections.abc import Collection

# The second line is Windows'.
_FOR_ALL = """
    HOME LANG LC_ALL LC_CTYPE PATH TMPDIR TZ
    APPDATA COMSPEC LOCALAPPDATA PATHEXT PROGRAMDATA SYSTEMDRIVE SYSTEMROOT TEMP TMP USERPROFILE
"""


def inherited(names: Collection[str], prefixes: tuple[str, ...] = ()) -> dict[str, str]:
    """The variables that any program needs, those in `names`, and those with one of `prefixes`."""
    wanted = {*_FOR_ALL.split(), *names}
    return {k: v for k, v in os.environ.items() if k in wanted or k.upper().startswith(prefixes)}
