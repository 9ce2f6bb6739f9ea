"""A run's files: in, through templates, tools and blocks, and out."""

import hashlib
from base64 import b64decode

import pytest
from msgspec import structs

from mobpack_runtime.agent.tools import ToolError
from mobpack_runtime.engine.features import Feature
from mobpack_runtime.engine.member_specs import MemberSpec
from mobpack_runtime.errors import InputError, ModelError
from mobpack_runtime.files.sources import NewFile, joined, pieces_of
from mobpack_runtime.limits import files as limits
from mobpack_runtime.messages import File, Image
from mobpack_runtime.providers.scripted import tool_call
from mobpack_runtime.state.events import FilesChanged
from mobpack_runtime.team import team_from_definition
from mobpack_runtime.team.definition.extension import Extension, ProfileExtras
from tests.scenarios.test_maps import code, crew, each
from tests.scenarios.world import Gate, kinds, profile, results, said, step, team, tool

PNG = b"\x89PNG\r\n\x1a\n" + bytes(20)
PDF = b"%PDF-1.7 not much of one"


def taking(made, *, tools=False, **inputs):
    profiles = {role: ProfileExtras(files=tools) for role in made.definition.profiles}
    extension = structs.replace(made.extension, file_inputs=inputs, profiles=profiles)
    return structs.replace(made, extension=extension)


async def output(world, report, name):
    return await joined((await world.runtime.runs.open_files(report.run_id)).read(name))


async def shout(arguments, call):
    file = (await call.files.table())[arguments["path"]]
    data = await joined(call.files.read(file))
    await call.files.write(arguments.get("to", "out/loud.txt"), pieces_of(data.upper()))
    if arguments.get("fail"):
        raise ToolError("it went wrong")
    return len(data)


class ShoutingSteps(Feature):
    async def tool_for_step(self, name):
        return tool(name, shout, uses_files=True)


SHOUT = [tool("shout", shout, uses_files=True)]


async def test_a_template_reads_a_file_and_its_param_is_its_path(world):
    message = "{{ params.doc }} {{ files.doc.name }} {{ files.doc.size }} "
    message += "{{ files.doc.media_type }} {{ files.doc.text }}"
    mob = await world.open(taking(crew({"a": step(message=message)}), doc="one"), said)
    report = await mob.run(files={"doc": NewFile.of("../x/My: notes.md", "# Héllo\r\n")})
    assert report.result == "in/My_ notes.md My_ notes.md 10 text/markdown # Héllo\n"
    assert report.files == []


async def test_a_map_over_files_reads_each_and_equal_names_stay_apart(world):
    steps = {"a": each("{{ item.path }}={{ item.text }}", of="files.docs")}
    mob = await world.open(taking(crew(steps), docs="several"), said)
    docs = [NewFile.of("a.txt", "1"), NewFile.of("A.TXT", "2"), NewFile.of("a.txt", "1")]
    report = await mob.run(files={"docs": docs})
    assert report.result == ["in/a.txt=1", "in/A-2.TXT=2", "in/a-3.txt=1"]


async def test_a_file_with_no_text_is_refused_by_name_before_anything_is_stored(world):
    made = taking(crew({"a": step(message="{{ files.doc.text }}")}), doc="one", other="one")
    mob = await world.open(made)
    with pytest.raises(InputError, match=r"photo\.png") as refusal:
        await mob.run(files={"doc": NewFile.of("photo.png", PNG)})
    assert refusal.value.code == "document_unsupported"
    assert await world.runtime.runs.summaries() == []
    assert await world.runtime.setup.files().store.homes() == []
    unread = {"doc": NewFile.of("a.txt", "words"), "other": NewFile.of("photo.png", PNG)}
    assert (await mob.run(files=unread)).status == "completed"


async def test_a_step_that_is_skipped_does_not_refuse_the_file(world):
    is_text = {"op": "eq", "path": "files.doc.media_type", "value": "text/plain"}
    steps = {"a": step(message="{{ files.doc.text }}", condition=is_text), "b": step()}
    mob = await world.open(taking(crew(steps), doc="one"))
    report = await mob.run(files={"doc": NewFile.of("photo.png", PNG)})
    assert report.outputs == {"b": "ok"}


@pytest.mark.parametrize("named", ["/etc/passwd", "in/a.txt", ["in/a.txt"], 7])
async def test_a_param_never_names_a_file(world, named):
    mob = await world.open(taking(crew({"a": step()}), doc="one"))
    await mob.run(files={"doc": NewFile.of("a.txt", "of an earlier run")})
    with pytest.raises(InputError, match="takes a file itself"):
        await mob.run(params={"doc": named})


async def test_a_resume_needs_no_original_and_no_second_extraction(world, monkeypatch):
    steps = {"a": step(), "b": step(message="{{ files.doc.text }}", after=["a"])}
    made = taking(crew(steps), doc="one")
    gate = Gate()
    mob = await world.open(made, gate)
    run_id = await mob.start_run(files={"doc": NewFile.of("a.html", "<p>kept</p>")})
    await gate.reached()
    monkeypatch.delattr("mobpack_runtime.files.contents.extract")
    mob = await world.open(made, said)
    gate.open()
    assert (await mob.wait_run(run_id)).result.strip() == "kept"


async def test_a_retry_has_the_files_of_its_run(world):
    made = taking(crew({"a": step(message="{{ files.doc.text }}")}), doc="one")
    mob = await world.open(made, ModelError("down"))
    failed = await mob.run(files={"doc": NewFile.of("a.txt", "kept")})
    mob = await world.open(made, said)
    assert (await mob.retry_run(failed.run_id)).result == "kept"


async def test_a_member_s_tool_reads_and_writes_in_pieces(world):
    data = b"abc" * 900_000
    script = [tool_call("shout", path="in/big.txt"), "done"]
    mob = await world.open(taking(crew({"a": step()}), doc="one"), script, tools=SHOUT)
    report = await mob.run(files={"doc": NewFile.of("big.txt", data)})
    [file] = report.files
    assert (file.name, file.size, file.media_type) == ("loud.txt", len(data), "text/plain")
    assert file.sha256 == hashlib.sha256(data.upper()).hexdigest()
    assert await output(world, report, "loud.txt") == data.upper()


async def test_an_output_shares_a_commit_with_its_step_s_result(world, monkeypatch):
    commits = []
    commit = world.store.commit

    async def watched(rows, documents):
        commits.append(b"".join(data for name, _, data in rows if name.endswith("/events")))
        await commit(rows, documents)

    monkeypatch.setattr(world.store, "commit", watched)
    made = taking(crew({"a": code({"path": "{{ params.doc }}"})}), doc="one")
    mob = await world.open(made, features=[lambda mob: ShoutingSteps()])
    report = await mob.run(files={"doc": NewFile.of("a.txt", "hi")})
    assert await output(world, report, "loud.txt") == b"HI"
    [with_output] = [events for events in commits if b"out/loud.txt" in events]
    assert b"item_completed" in with_output


async def test_a_call_that_fails_or_names_a_bad_place_leaves_no_output(world):
    places = ["out/../x", "in/a.txt", "/out/x", "out/OK.txt", "out/ok.txt/x"]
    script = [
        tool_call("shout", path="in/a.txt", to="out/ok.txt"),
        tool_call("shout", path="in/a.txt", fail=True),
        *(tool_call("shout", path="in/a.txt", to=place) for place in places),
        "done",
    ]
    mob = await world.open(taking(crew({"a": step()}), doc="one"), script, tools=SHOUT)
    report = await mob.run(files={"doc": NewFile.of("a.txt", "hi")})
    _, *failures = results(world.model.requests[-1])
    assert [each["error"] for each in failures] == ["tool_error"] + ["bad_file_name"] * 5
    assert [file.name for file in report.files] == ["ok.txt"]


async def test_the_file_tools_list_read_search_and_write(world):
    text = "é" * 15_001 + " the Governing\nlaw is Swiss"
    script = [
        tool_call("list_files"),
        tool_call("read_file", path="a.txt"),
        tool_call("read_file", path="in/a.txt", offset=20_000),
        tool_call("search_files", query="governing LAW"),
        tool_call("write_file", path="out/t.csv", content='a,b\n=1+1,-2\n"@x",ok\n'),
        "done",
    ]
    mob = await world.open(taking(team(), tools=True), script)
    report = await mob.run(files={"any": [NewFile.of("a.txt", text), NewFile.of("b.zip", b"PK")]})
    assert "in/a.txt (text/plain" in said(world.model.requests[0])
    assert "Swiss" not in said(world.model.requests[0])
    listed, first, second, found, _ = results(world.model.requests[-1])
    assert [file["path"] for file in listed["files"]] == ["in/a.txt", "in/b.zip"]
    assert first == "é" * 10_000 + "\n[There is more; go on at offset 20000]"
    assert second == text[10_000:]
    [match] = found["matches"]
    assert text.encode()[match["offset"] :].decode() == match["text"]
    assert "b.zip" in found["not_searched"][0]
    assert await output(world, report, "t.csv") == b"a,b\n'=1+1,-2\n\"'@x\",ok\n"


async def test_text_too_long_to_take_out_is_searched_across_its_pieces(world, monkeypatch):
    monkeypatch.setattr(limits, "MAX_TEXT_CHARS", 1000)
    data = b"\xff" + b"." * ((1 << 20) - 4) + b"needle" + b"." * (1 << 20) + b"needle"
    mob = await world.open(
        taking(team(), tools=True), [tool_call("search_files", query="needle"), "x"]
    )
    await mob.run(files={"log": NewFile.of("a.log", data)})
    [found] = results(world.model.requests[-1])
    starts = [match["offset"] + limits.MATCH_CONTEXT_CHARS for match in found["matches"]]
    assert starts == [data.index(b"needle"), data.rindex(b"needle")]


async def test_a_lead_with_no_file_tools_gets_the_text_and_the_pictures(world):
    mob = await world.open(team(), [ModelError("down"), "ok"])
    given = [NewFile.of("a.txt", "the terms"), NewFile.of("b.png", PNG)]
    await mob.retry_run((await mob.run("Review", files={"doc": given})).run_id)
    for request in world.model.requests:
        message = request.messages[-1]
        assert "[Start of in/a.txt]\nthe terms\n[End of in/a.txt]" in message.text
        assert [b64decode(b.data) for b in message.blocks if type(b) is Image] == [PNG]


async def test_a_file_block_shows_a_pdf_or_an_image_itself(world):
    block = {"type": "file", "path": "{{ item }}"}
    mob = await world.open(taking(crew({"a": each([block], of="params.docs")}), docs="several"))
    await mob.run(files={"docs": [NewFile.of("a.pdf", PDF), NewFile.of("b.bin", PNG)]})
    blocks = {type(b): b for request in world.model.requests for b in request.messages[-1].blocks}
    assert (blocks[File].name, b64decode(blocks[File].data)) == ("a.pdf", PDF)
    assert (blocks[Image].media_type, b64decode(blocks[Image].data)) == ("image/png", PNG)
    with pytest.raises(InputError, match=r"c\.txt is text/plain"):
        await mob.run(files={"docs": [NewFile.of("c.txt", "words")]})


async def test_a_child_run_shares_its_parent_s_files(world):
    flows = {
        "main": {"steps": {"a": step("boss")}},
        "inner": {"steps": {"b": step(message="{{ files.doc.text }}")}},
    }
    profiles = {"boss": profile(tools={"mob": True}), "w": profile()}
    made = team_from_definition(
        {"id": "crew", "profiles": profiles, "flows": flows},
        extension=Extension(2, file_inputs={"doc": "one"}),
    )
    script = {
        "boss": [tool_call("mob_run_flow", flow_id="inner", params={"doc": "in/a.txt"}), "started"],
        "w": [lambda request: tool_call("write_file", path="n.txt", content=said(request)), "ok"],
    }
    mob = await world.open(taking(made, tools=True, doc="one"), script)
    report = await mob.run(files={"doc": NewFile.of("a.txt", "shared")})
    assert await output(world, report, "n.txt") == b"shared"


async def test_work_from_outside_a_run_has_the_mob_s_own_files(world):
    made = taking(team(), tools=True)
    mob = await world.open(made, [tool_call("write_file", path="n.md", content="noted"), "ok"])
    await mob.spawn(MemberSpec("a", "w"))
    await mob.wait_work(await mob.send("a", "Keep", files=[NewFile.of("a.txt", "first")]))
    mob = await world.open(made, [tool_call("read_file", path="a.txt"), "ok"])
    await mob.wait_work(await mob.send("a", "More", files=[NewFile.of("a.txt", "second")]))
    assert results(world.model.requests[-1])[-1] == "first"
    assert list(mob.context.state.files) == ["in/a.txt", "out/n.md", "in/a-2.txt"]


async def test_replaced_outputs_go_when_the_mob_closes_and_the_rest_with_the_mob(world):
    made = taking(team(), tools=True)
    script = [tool_call("write_file", path="a.md", content=text) for text in ("old", "new")]
    mob = await world.open(made, [*script, "ok"])
    report = await mob.run("Write")
    changes = await kinds(mob, FilesChanged.__struct_config__.tag)
    old, new = [change["files"]["out/a.md"]["sha256"] for change in changes]
    mob = await world.open(made)
    store = world.runtime.setup.files().store
    assert (await store.has("m", old), await store.has("m", new)) == (False, True)
    assert await output(world, report, "a.md") == b"new"
    await mob.destroy()
    assert await world.store.scan("files/") == []
    assert await store.homes() == []


async def test_an_upload_is_used_once_and_survives_a_refused_start(world):
    mob = await world.open(
        taking(crew({"a": step(message="{{ files.doc.text }}")}), doc="one"), said
    )
    upload = await world.runtime.uploads.add(NewFile.of("a.txt", "sent ahead"))
    with pytest.raises(InputError, match="takes one file, not 2"):
        await mob.run(files={"doc": [upload, upload]})
    assert (await mob.run(files={"doc": upload})).result == "sent ahead"
    with pytest.raises(InputError, match="upload the file again"):
        await mob.run(files={"doc": upload})
    assert await world.runtime.setup.files().store.homes() == ["m"]


async def test_the_limits_on_files_refuse_by_name(world, monkeypatch):
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 10)
    monkeypatch.setattr(limits, "MAX_RUN_FILES", 2)
    mob = await world.open(taking(crew({"a": step()}), docs="several"))
    with pytest.raises(InputError, match=r"big\.txt has more than 10 bytes"):
        await mob.run(files={"docs": [NewFile.of("a.txt", "x"), NewFile.of("big.txt", "x" * 11)]})
    with pytest.raises(InputError, match="may have 2 files"):
        await mob.run(files={"docs": [NewFile.of("a.txt", "x") for _ in range(3)]})
    assert await world.runtime.setup.files().store.homes() == []
