"""Skill folders: what is packed, what is refused, and what a member gets."""

import json
import random

import pytest

from mobpack.packs.building import build
from mobpack.packs.inspection import diff, inspect
from mobpack.packs.source import read_source
from mobpack.packs.source.front_matter import read_skill_file
from mobpack.packs.unpacking import unpack
from mobpack_runtime.errors import InputError
from mobpack_runtime.providers.scripted import tool_call
from mobpack_runtime.team.definition.diagnostics import DefinitionError, Report
from tests.documents.samples import docx, paragraph
from tests.packs.helpers import PERMISSIVE, cli, tar_files
from tests.packs.test_leaks import TOKEN
from tests.team.teams import write
from tests.tools.helpers import offered, play, source
from tests.tools.skill_folders import GUIDE, many, skill

pytestmark = pytest.mark.filterwarnings("ignore:.*the pack is not signed")

PDF = 'skills = ["skills/pdf"]\n'
FILES = {"references/forms.md": GUIDE, "scripts/fill.py": "print(1)\n"}


def read(path, skill="pdf"):
    return tool_call("read_skill_file", skill=skill, path=path)


def packed(folder):
    return {file["path"] for file in inspect(folder)["files"] if "/" in file["path"]}


@pytest.mark.parametrize(
    ("settings", "under"),
    [
        (PDF, "skills/"),
        ('skills = ["skills/pdf/SKILL.md"]', "skills/"),
        ('skills = ["./.claude/skills/pdf/"]', ".claude/skills/"),
        ('skills = ["pdf"]', ""),
        ('skills = ["s"]\n[skills.s]\nsource = "path"\npath = "skills/pdf"', "skills/"),
    ],
)
async def test_a_member_gets_the_body_and_reads_the_files(tmp_path, settings, under):
    folder = source(tmp_path, settings, skill("pdf", under=under, files=FILES))
    got, model = await play(folder, read("./references/forms.md#top"), read("scripts/fill.py"))
    assert got == list(FILES.values())
    prompt = model.requests[0].system
    assert prompt.startswith("Steps for pdf.\n\n") and "references/forms.md" in prompt
    assert "---" not in prompt and "Handles" not in prompt
    assert list(offered(model)) == ["read_skill_file"]


async def test_a_member_reads_only_its_own_skills(tmp_path):
    other = '[profiles.x]\nmodel = "openai/test"\nskills = ["skills/pdf-2"]\n'
    flow = '[flows.main.steps.one]\nrole = "w"\nmessage = "go"\n'
    files = skill("pdf", files=FILES) | skill("pdf-2", files={"plan.md": "theirs"})
    *refused, listed = (
        await play(
            source(tmp_path, PDF + other + flow, files),
            read("plan.md", skill="pdf-2"),
            read("../pdf-2/plan.md"),
            read("/definition.json"),
            read("."),
        )
    )[0]
    assert [each["error"] for each in refused] == ["not_found"] * 3
    assert listed["files"] == list(FILES)


async def test_files_are_read_as_their_kind_needs(tmp_path):
    files = {
        "assets/page.html": "<p>{{ name }}</p>",
        "assets/logo.png": b"\x89PNG\r\n\x1a\n",
        "references/menü.txt": "café".encode("utf-16"),
        "references/terms.docx": docx(paragraph("Pay in 14 days.")),
    }
    folder = source(tmp_path, PDF, skill("pdf", files=files))
    (page, logo, menu, terms), _ = await play(folder, *map(read, files))
    assert (page, menu, terms.strip()) == ("<p>{{ name }}</p>", "café", "Pay in 14 days.")
    assert logo["error"] == "document_unsupported"


async def test_many_skills_are_listed_and_loaded_from_a_pack(tmp_path):
    settings, files = many()
    folder = source(tmp_path / "team", settings + 'instructions = "Be brief."', files)
    pack = build(folder, tmp_path / "a.mobpack").path
    calls = [tool_call("load_skill", name=name) for name in ("c", "e")]
    (loaded, unknown, guide), model = await play(
        pack, *calls, read("references/forms.md", "c"), trust=PERMISSIVE
    )
    prompt = model.requests[0].system
    assert prompt.startswith("Be brief.") and "Steps" not in prompt
    assert "\n- d: Handles d. Use it often." in prompt
    assert loaded.startswith("Steps for c.\n\n") and loaded.endswith("references/forms.md")
    assert (unknown["error"], guide) == ("not_found", GUIDE)


async def test_a_prompt_file_and_meerkats_forms_mean_what_they_did(tmp_path):
    plain = source(tmp_path / "a", 'skills = ["skills/SKILL.md"]', {"skills/SKILL.md": "Plain."})
    assert (await play(plain))[1].requests[0].system == "Plain."
    assert "mobpack.json" not in read_source(plain).generated

    files = skill("pdf", files=FILES)
    mob = '[mob]\nid = "t"\n[profiles.w]\nmodel = "gpt-5.5"\nskills = ["s"]\n'
    mob += '[skills.s]\nsource = "path"\npath = "skills/pdf/SKILL.md"\n'
    pack = build(write(tmp_path / "b", files | {"mob.toml": mob}), tmp_path / "b.mobpack").path
    _, model = await play(pack, trust=PERMISSIVE)
    assert (model.requests[0].system, offered(model)) == (files["skills/pdf/SKILL.md"], {})


@pytest.mark.parametrize("ignored", ["", "skills/\n"])
def test_secrets_and_ignored_files_stay_out(tmp_path, ignored):
    unwanted = dict.fromkeys([".env", "credentials.json", "draft.md", "out/x", "private.md"], "x")
    files = skill("pdf", files=FILES | unwanted | {".gitignore": "out/\ndraft.md\n"})
    files |= skill("unused") | {".mobpackignore": "private.md\n", ".gitignore": ignored}
    kept = {f"skills/pdf/{path}" for path in ("SKILL.md", ".gitignore", *FILES)}
    assert packed(source(tmp_path, PDF, files)) == kept


def test_a_token_in_a_script_stops_the_build(tmp_path):
    folder = source(tmp_path / "t", PDF, skill("pdf", files={"scripts/a.sh": f"KEY={TOKEN}"}))
    with pytest.raises(InputError, match=r"skills/pdf/scripts/a\.sh:1: holds a token"):
        build(folder, tmp_path / "a.mobpack")


@pytest.mark.parametrize(
    ("front", "field", "said"),
    [
        ("description: d", "name", "add it"),
        ("name: pdf", "description", "add it"),
        ("name: pdf\ndescription:", "description", "fill it in"),
        ("name: pdf\ndescription: [a]", "description", "in quotes"),
        ("name: pdf\ndescription: " + "x" * 1025, "description", "limit is 1,024"),
        ('name: pdf\ndescription: "\\ud800"', "description", "half of a character"),
        ("name: PDF\ndescription: d", "name", "lowercase"),
        ("name: p--f\ndescription: d", "name", "single hyphens"),
        ("name: -pdf\ndescription: d", "name", "single hyphens"),
        (f"name: {'p' * 65}\ndescription: d", "name", "limit is 64"),
        ("name: other\ndescription: d", "name", "the same name"),
        ("name: pdf\ndescription: d\ncompatibility: " + "x" * 501, "compatibility", "500"),
        ("name: pdf\ndescription: d\nmetadata: {a: [1]}", "metadata", "KEY: TEXT"),
        ("name: pdf\ndescription: Use when: always", "", "line 3 is not YAML"),
        ("- pdf", "", "has no fields"),
    ],
)
def test_a_fault_names_file_field_and_remedy(tmp_path, front, field, said):
    folder = source(tmp_path, PDF, {"skills/pdf/SKILL.md": f"---\n{front}\n---\nBody"})
    with pytest.raises(DefinitionError) as caught:
        read_source(folder)
    (found,) = caught.value.diagnostics
    assert (found.file, found.location) == ("skills/pdf/SKILL.md", field)
    assert said in found.message


@pytest.mark.parametrize(
    ("settings", "files", "said"),
    [
        (PDF, {"skills/pdf/skill.md": ""}, "there is no file 'skills/pdf/SKILL.md'"),
        (PDF, {"skills/pdf/SKILL.md": "# Steps"}, "has no front matter"),
        ('skills = ["SKILL.md"]', {"SKILL.md": "---\nname: a\n---"}, "a folder of its own"),
        ('skills = ["skills/pdf", "b/pdf"]', skill("pdf") | skill("pdf", under="b/"), "rename"),
    ],
)
def test_a_folder_that_is_no_skill_is_refused(tmp_path, settings, files, said):
    with pytest.raises(DefinitionError, match=said):
        read_source(source(tmp_path, settings, files))


def test_a_windows_file_passes_with_warnings_of_what_has_no_effect(tmp_path):
    text = skill("pdf", fields="metadata: {version: 1.10}\nlicence: MIT\n")["skills/pdf/SKILL.md"]
    text = "\ufeff" + f"{text}\n---\nSee [it](references/gone.md).".replace("\n", "\r\n")
    read = read_source(source(tmp_path, PDF, {"skills/pdf/SKILL.md": text}))
    assert read.team.skills["skills/pdf"] == "Steps for pdf.\n\n---\nSee [it](references/gone.md)."
    assert len(read.warnings) == 2
    assert "did you mean 'license'" in str(read.warnings) and "gone.md" in str(read.warnings)


def test_any_front_matter_is_read_or_diagnosed():
    pieces = ["name: a\n", "description: d\n", "metadata:", "? ", "&x ", "*x", "!!set ", "[", "]"]
    pieces += ["{", "}", "\n", "  ", "- ", ": ", '"', "\\U99999999", "\0", "|", "[" * 400]
    chance = random.Random(1)
    for _ in range(300):
        report = Report()
        front = "".join(chance.choices(pieces, k=chance.randrange(7)))
        read = read_skill_file("a/SKILL.md", f"---\n{front}\n---\nBody", report)
        assert report.failed or (read.name, read.body) == ("a", "Body")


def test_inspect_diff_and_unpack_know_a_skill(tmp_path):
    files = skill("pdf", files=FILES)
    built = build(source(tmp_path / "a", PDF, files), tmp_path / "a.mobpack")
    about = {"path": "skills/pdf", "name": "pdf", "description": "Handles pdf. Use it often."}
    assert inspect(built.path)["skills"] == [about | {"profiles": ["w"]}]
    assert "skills/pdf" in cli("inspect", built.path).stdout.partition("SKILL ")[2].split("\n")[1]

    edited = {path: text.replace("pdf.", "scans.") for path, text in files.items()}
    changes = diff(built.path, source(tmp_path / "b", PDF, edited))
    assert changes.prompts[0].lines[-1] == "+Steps for scans."
    assert [each.after for each in changes.settings] == ["Handles scans. Use it often."]

    unpack(built.path, tmp_path / "c", PERMISSIVE)
    assert json.loads((tmp_path / "c/mobpack.json").read_text())["format_version"] == 2
    assert build(tmp_path / "c", tmp_path / "c.mobpack").digest == built.digest
    with pytest.raises(DefinitionError, match="make the same edit there"):
        read_source(write(tmp_path / "c", edited))


def test_meerkat_gets_a_lone_skill_and_no_team_that_needs_more(tmp_path):
    def for_meerkat(name, settings, files):
        folder = source(tmp_path / name, settings, files)
        toml = folder / "mobpack.toml"
        toml.write_text(toml.read_text().replace("openai/test", "gpt-5.5"))
        build(folder, tmp_path / "a.mobpack", format="meerkat")
        return tar_files((tmp_path / "a.mobpack").read_bytes())

    definition = json.loads(for_meerkat("a", PDF, skill("pdf"))["definition.json"])
    assert definition["skills"] == {"skills/pdf": {"source": "inline", "content": "Steps for pdf."}}
    with pytest.raises(InputError, match=r"(?s)skills/a: .* not its files.*none on demand"):
        for_meerkat("b", *many())
