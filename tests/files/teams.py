"""A team that takes a file and writes one, and a model for it."""

from tests.model_server import Answer, last_text

TEAM = """
[mobpack]
name = "crew"
version = "1"

[input_schema]
type = "object"
required = ["doc"]
properties.doc = { type = "string", format = "file", description = "The contract." }
properties.extras = { type = "array", items = { type = "string", format = "file" } }
properties.note = { type = "string" }

[profiles.worker]
model = "openai/test"
instructions = "Work."
external_addressable = true
tools.files = true

[flows.main.steps.copy]
role = "worker"
message = "save {{ files.doc.text }}"
"""


def write_team(folder, text=TEAM):
    folder.mkdir(exist_ok=True)
    (folder / "mobpack.toml").write_text(text)
    return folder


def saving(body):
    """Writes what follows `save ` to out/copy/page.html."""
    if body["messages"][-1]["role"] == "tool":
        return "Saved."
    text = last_text(body)
    if not text.startswith("save "):
        return text
    arguments = {"path": "copy/page.html", "content": text.removeprefix("save ")}
    return Answer(calls=[("write_file", arguments)])
