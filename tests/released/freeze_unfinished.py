"""Makes a release's store of runs that did not finish, once.

    python -m tests.released.freeze_unfinished PYTHON

PYTHON is an interpreter with that release installed. Only the release's commands write the store.
"""

import os
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from tests.cli.commands import wait_until
from tests.model_server import Answer, ModelServer, error
from tests.released.freeze import FOLDER, anonymous

TEAM = """
[mobpack]
name = "unfinished"
version = "1.0.0"

[profiles.writer]
model = "openai/test"
instructions = "Write."
tools.python = ["stamp"]

[tools.stamp]
function = "stamp.py:stamp"
approval = true

[flows.main]
result = "publish"

[flows.main.steps.plan]
role = "writer"
message = "plan {{ params.prompt }}"

[flows.main.loops.revise]
steps = ["draft", "review"]
until = "steps.review == 'good'"
max_iterations = 3

[flows.main.steps.draft]
role = "writer"
depends_on = ["plan"]
message = "draft {{ steps.plan }} after {{ steps.review }}"

[flows.main.steps.review]
role = "writer"
depends_on = ["draft"]
message = "review {{ steps.draft }}"

[flows.main.steps.publish]
role = "writer"
depends_on = ["review"]
message = "publish {{ steps.draft }}"
"""
STAMP = 'def stamp() -> str:\n    """Stamp it."""\n    return "stamped"\n'
INTO_THE_SECOND_ROUND = ["outline", "draft one", "poor", "draft two"]
THROUGH_THE_LOOP = [*INTO_THE_SECOND_ROUND, "good"]
REFUSAL = error(401, "the key has expired")


class Release:
    """The commands of an installed release, run in one folder."""

    def __init__(self, python, folder):
        self.python = python
        self.folder = folder

    def start(self, *words, env=None):
        environment = os.environ | {"MOBPACK_HOME": str(self.folder / "home")} | (env or {})
        command = [self.python, "-I", "-m", "mobpack", *words]
        return subprocess.Popen(command, cwd=self.folder, env=environment, stdin=subprocess.DEVNULL)

    def command(self, *words, status=0, env=None):
        assert self.start(*words, env=env).wait() == status

    def run(self, title, answers, *options, status, team="team.mobpack"):
        with ModelServer(answers) as server:
            self.command("run", team, "-p", title, *options, status=status, env=server.env)

    def version(self):
        program = "from importlib.metadata import version; print(version('mobpack'))"
        return subprocess.check_output([self.python, "-I", "-c", program], text=True).strip()


def make_the_pack(release):
    team = release.folder / "team"
    team.mkdir()
    (team / "mobpack.toml").write_text(TEAM)
    (team / "stamp.py").write_text(STAMP)
    release.command("keygen", "-o", "me.key")
    release.command("trust", "add", "me.key.pub")
    release.command("build", "team", "-o", "team.mobpack", "--sign", "me.key")
    release.command("allow", "add", "team.mobpack", "python")


def leave_runs(release):
    release.run("parked", [*THROUGH_THE_LOOP, Answer(calls=[("stamp", {})])], status=4)
    release.run("failed", [*THROUGH_THE_LOOP, REFUSAL], status=1)
    release.run("failed in a loop", [*INTO_THE_SECOND_ROUND, REFUSAL], status=1)
    release.run("out of tokens", INTO_THE_SECOND_ROUND, "--limit", "max_tokens=60", status=1)
    release.run("detached", [], "--detach", "--allow", "python", team="team", status=0)
    # Last, so that its commits are still in the write-ahead log.
    with ModelServer([*INTO_THE_SECOND_ROUND, Answer(hang=True)]) as server:
        process = release.start("run", "team.mobpack", "-p", "killed", env=server.env)
        wait_until(lambda: len(server.requests) == len(INTO_THE_SECOND_ROUND) + 1)
        process.kill()
        process.wait()


def main(python):
    with tempfile.TemporaryDirectory() as folder:
        release = Release(python, Path(folder))
        make_the_pack(release)
        leave_runs(release)
        with tarfile.open(FOLDER / "unfinished" / f"{release.version()}.tar.gz", "x:gz") as archive:
            archive.add(release.folder / "home", "home", filter=anonymous)


if __name__ == "__main__":
    main(sys.argv[1])
