"""Skill folders in Chromium."""

from e2e.sites import load_mob, using
from tests.model_server import Answer, ModelServer
from tests.tools.skill_folders import GUIDE, many

TEAM = '[mobpack]\nname = "desk"\nversion = "1.0.0"\n[profiles.agent]\nmodel = "openai/test"\n'


def test_a_page_loads_a_skill_and_reads_its_files(author, bare_template, page, enter):
    settings, files = many()
    pack = author.pack(author.write({"mobpack.toml": TEAM + settings, **files}))
    calls = [
        ("load_skill", {"name": "b"}),
        ("read_skill_file", {"skill": "b", "path": "references/forms.md"}),
    ]
    model = enter(ModelServer([Answer(calls=calls), "Done."]))
    site = author.site(pack, "--template", bare_template)
    load_mob(page, enter(author.serve(site)), using(model))

    assert page.evaluate("mob.run({ prompt: 'Go' })")["result"] == "Done."
    system, *_, loaded, guide = [message["content"] for message in model.requests[1]["messages"]]
    assert "- b: Handles b." in system
    assert loaded.startswith("Steps for b.") and guide == GUIDE
