"""Source folders with questions and maps."""

HEAD = """
[mobpack]
name = "desk"
version = "1"

[profiles.lead]
model = "openai/test"
tools.ask = true
"""
MAP = """
[flows.main.steps.review]
role = "lead"
for_each = "params.items"
message = "clause {{ item }}"
"""


def write(folder, text=""):
    folder.mkdir(exist_ok=True)
    (folder / "mobpack.toml").write_text(HEAD + text)
    return folder


def asking(folder, schema=None):
    step = '[flows.main.steps.law]\nask = "Which law?"\n'
    return write(folder, step + (f"schema = {schema}\n" if schema else ""))
