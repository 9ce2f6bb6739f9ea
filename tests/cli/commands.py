"""Running the `mobpack` command as a user does."""

import json
import os
import subprocess
import sys

from tests.polling import wait_until as wait_until

MOBPACK = [sys.executable, "-m", "mobpack"]


def mobpack(*words, status=0, env=None, **options):
    command = [*MOBPACK, *map(str, words)]
    done = subprocess.run(
        command, capture_output=True, text=True, env=os.environ | (env or {}), **options
    )
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return done


def mobpack_json(*words, **options):
    return json.loads(mobpack(*words, "--json", **options).stdout)


def background(*words, env=None):
    """As a script's `&` starts it, with SIGINT ignored, even if the tests run under nohup."""
    command = ["env", "--default-signal", "--ignore-signal=INT", *MOBPACK, *map(str, words)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, text=True, env=os.environ | (env or {}), **pipes)


def write_team(folder, second_message="then {{ steps.first }}"):
    folder.mkdir(exist_ok=True)
    (folder / "mobpack.toml").write_text(f"""
[mobpack]
name = "pair"
version = "1"

[profiles.writer]
model = "openai/test"
instructions = "Write."

[flows.main.steps.first]
role = "writer"
message = "{{{{ params.prompt }}}}"

[flows.main.steps.second]
role = "writer"
depends_on = ["first"]
message = "{second_message}"
""")
    return folder


def signed_pack(folder):
    """Returns the pack and the public key, which nobody trusts yet."""
    key, pack = folder / "me.key", folder / "pair.mobpack"
    mobpack("keygen", "-o", key)
    mobpack("build", write_team(folder / "team"), "-o", pack, "--sign", key)
    return pack, folder / "me.key.pub"
