"""A team made of what an author really has: office files, a skill folder and Pydantic."""

import json

import pytest

from e2e.sites import load_mob, using
from tests.documents.samples import cell, xlsx
from tests.model_server import Answer, ModelServer
from tests.outside_data import OUTSIDE_DATA

TEAM = """
[mobpack]
name = "office"
version = "1.0.0"
dependencies = ["pydantic>=2"]

[profiles.clerk]
model = "openai/test"
skills = ["skills/quoting"]
tools.builtins = true
tools.python = ["quote"]

[tools.quote]
function = "tools/quotes.py:quote"
"""

SKILL = """---
name: quoting
description: Quotes a price for an order.
---
Follow [the rules](references/rules.md).
"""

QUOTES = '''
from datetime import timedelta

from pydantic import BaseModel, Field, field_validator


class Order(BaseModel):
    item: str
    count: int = Field(ge=1, le=10)

    @field_validator("item")
    @classmethod
    def in_capitals(cls, item: str) -> str:
        return item.upper()


class Quote(BaseModel):
    item: str
    ready_in: timedelta


def quote(order: Order) -> Quote:
    """Say when an order can be ready."""
    return Quote(item=order.item, ready_in=timedelta(days=order.count))
'''

CALLS = [
    ("search_assets", {"query": "tachyon gubergren stapler creme"}),
    ("read_skill_file", {"skill": "quoting", "path": "references/rules.md"}),
    ("quote", {"order": {"item": "stapler", "count": 2}}),
    ("quote", {"order": {"item": "stapler", "count": 99}}),
]


@pytest.mark.outside_data
def test_one_pack_tells_its_model_the_same_in_cpython_and_in_chromium(
    author, bare_template, page, enter
):
    documents = OUTSIDE_DATA / "documents"
    real = [*documents.glob("pdf/*.pdf"), *documents.glob("docx/*.docx")]
    files = {f"assets/{path.name}": path.read_bytes() for path in real}
    files |= {
        "assets/prices.xlsx": xlsx(Prices=[cell("Stapler") + cell("12 €")]),
        "assets/menu.txt": "Le café sert une crème brûlée à 5 € après le dîner.".encode("cp1252"),
        "mobpack.toml": TEAM,
        "skills/quoting/SKILL.md": SKILL,
        "skills/quoting/references/rules.md": "Round up.",
        "tools/quotes.py": QUOTES,
    }
    pack = author.pack(author.write(files))
    model = enter(ModelServer([Answer(calls=CALLS), "Done."] * 2))

    author.mobpack("run", pack, "--allow", "python", "--prompt", "Go", env=model.env)
    site = author.site(pack, "--allow", "python", "--template", bare_template)
    load_mob(page, enter(author.serve(site)), using(model))
    assert page.evaluate("mob.run({ prompt: 'Go' })")["result"] == "Done."

    in_cpython, in_chromium = (
        [message["content"] for message in request["messages"]] for request in model.requests[1::2]
    )
    assert in_chromium == in_cpython
    system, *_, found, rules, quoted, refused = in_cpython
    assert "Follow [the rules]" in system and "name: quoting" not in system
    assert {hit["path"].removeprefix("assets/") for hit in json.loads(found)["hits"]} == {
        "002-trivial-libre-office-writer.pdf",
        "comments.docx",
        "footnotes.docx",
        "prices.xlsx",
        "menu.txt",
    }
    assert "crème brûlée à 5 €" in found
    assert rules == "Round up."
    assert json.loads(quoted) == {"item": "STAPLER", "ready_in": "P2D"}
    assert "invalid_arguments" in refused
