"""Makes this version's fixtures of work on documents: `python -m tests.released.freeze_documents`.

The archive holds a pack with a search index, and a home with a server's token, a guest's grant and
spending, and that guest's run, which has an input file and waits for an answer.
"""

import os
import re
import tarfile
import tempfile
from importlib.metadata import version
from pathlib import Path

from tests.model_server import ModelServer
from tests.released.freeze import FOLDER, anonymous
from tests.server.support import Served, cli, eventually

TEAM = """
[mobpack]
name = "letters"
version = "1.0.0"

[input_schema]
required = ["doc"]
properties.doc = { type = "string", format = "file" }

[profiles.writer]
model = "openai/gpt-5.5"
tools = { builtins = true, files = true }

[flows.main.steps.names]
role = "writer"
message = "Who is named in {{ files.doc.text }}"
schema = { type = "array", items = { type = "string" } }

[flows.main.steps.tone]
depends_on = ["names"]
ask = "Which tone?"

[flows.main.steps.letters]
role = "writer"
depends_on = ["names", "tone"]
for_each = "steps.names"
concurrency = 1
message = "{{ steps.tone }} to {{ item }} on {{ files.doc.text }}"
"""
KEPT_TOKEN = {"MOBPACK_TOKEN": ""}


def make_the_pack():
    Path("team/assets").mkdir(parents=True)
    Path("team/mobpack.toml").write_text(TEAM)
    Path("team/assets/style.md").write_text("# Greetings\n\nOpen with a first name.\n")
    cli("keygen", "-o", "me.key")
    cli("trust", "add", "me.key.pub")
    cli("build", "team", "-o", "team.mobpack", "--sign", "me.key")


def leave_a_guests_run():
    with (
        ModelServer(['["Ana", "Ben"]']) as model,
        Served("team.mobpack", env=model.env | KEPT_TOKEN) as server,
    ):
        owner = eventually(lambda: re.search(r"Token: (\S+)\n", server.log))[1]
        grant = {"mob_id": "letters", "principal": "kim", "scopes": ["guest"]}
        guest = server.rpc("grant/add", owner, **grant, limits={"max_tokens": 5_000})["token"]
        lease = {"name": "lease.txt", "text": "the lease"}
        run_id = server.rpc("run/start", guest, files={"doc": lease})["run_id"]
        eventually(lambda: server.rpc("run/get", guest, run_id=run_id)["questions"])
    Path("tokens.txt").write_text(f"{owner}\n{guest}\n")


def main():
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["MOBPACK_HOME"] = str(Path("home").resolve())
        make_the_pack()
        leave_a_guests_run()
        (FOLDER / "documents").mkdir(exist_ok=True)
        with tarfile.open(FOLDER / "documents" / f"{version('mobpack')}.tar.gz", "x:gz") as archive:
            for name in "team.mobpack", "home", "tokens.txt":
                archive.add(name, filter=anonymous)


if __name__ == "__main__":
    main()
