"""Source folders for the tests that run a whole team."""

import subprocess
import sys
from os import environ

TRIAGE = """
[mobpack]
name = "triage"
version = "1.0.0"

[wiring]
role_wiring = [{ a = "lead", b = "analyst" }]

[profiles.lead]
model = "openai/test"
instructions = "Write briefly."

[profiles.analyst]
model = "openai/test"
instructions = "Find causes."
count = 3

[flows.main.steps.findings]
role = "analyst"
dispatch_mode = "fan_in"
message = "Investigate: {{ params.prompt }}"

[flows.main.steps.report]
role = "lead"
depends_on = ["findings"]
message = "Write it up: {{ steps.findings }}"
"""

ROOM = """
[mobpack]
name = "room"
version = "1.0.0"

[orchestrator]
profile = "lead"

[wiring]
auto_wire_orchestrator = true

[profiles.lead]
model = "openai/test"
instructions = "Ask everyone."

[profiles.expert]
model = "openai/test"
instructions = "Answer the lead."
count = 3
"""


def write_team(parent, text=TRIAGE):
    folder = parent / "team"
    folder.mkdir(exist_ok=True)
    (folder / "mobpack.toml").write_text(text)
    return folder


def mobpack_command(*arguments, env=None):
    command = [sys.executable, "-m", "mobpack", *map(str, arguments)]
    return subprocess.run(command, env=environ | (env or {}), capture_output=True, text=True)
