"""Each parser of outside bytes. A target gives a check that any bytes must pass, and seeds.

A target imports its own subject, so that the fuzzer can instrument it and pays for no other.
"""

import asyncio
import base64
import io
import json
import tempfile
import zipfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple


class Target(NamedTuple):
    prepare: Callable
    guided_by: list[str]  # top-level packages; atheris knows no others


TARGETS = {}


def target(*guided_by):
    def register(prepare):
        TARGETS[prepare.__name__] = Target(prepare, list(guided_by))
        return prepare

    return register


def choice(options, data):
    """The first byte chooses, and the rest is the content."""
    return options[sum(data[:1]) % len(options)], data[1:]


def as_choices(contents):
    return [bytes([number]) + content for number, content in enumerate(contents)]


def as_text(data):
    return data.decode(errors="replace")


@target("mobpack_runtime", "mobpack_signing")
def packs():
    from tests.packs.fuzz import archive_target

    return archive_target("mobpack")


@target("mobpack_runtime", "mobpack_signing")
def meerkat_packs():
    from tests.packs.fuzz import archive_target

    return archive_target("meerkat")


@target("mobpack_signing")
def signatures():
    from tests.packs.fuzz import envelope_target

    return envelope_target()


@target("mobpack")
def cases():
    from tests.evals.fuzz import SEEDS, check

    return check, SEEDS


def check_document(name, data):
    from mobpack_runtime.documents import extract
    from mobpack_runtime.errors import InputError

    try:
        text = extract(name, io.BytesIO(data), max_chars=100_000).text
    except InputError as error:
        assert name in str(error) and error.code.startswith("document_")
    else:
        assert text.strip() and len(text) <= 100_000


@target("mobpack_runtime")
def documents():
    from tests.documents.samples import PICTURE, pdf

    files = {
        "a.csv": "Name;Preis\r\nMüller;12 €\r\n".encode("cp1252"),
        "a.md": b"---\na: b\n---\n# One #\n```\n# code\n```\n\nTwo\n---\ntext",
        "a.html": b"<h1>A&amp;</h1><ol start=3><li>b<ul><li>c</ol><table><tr><td colspan=2>d<pre>",
        "a.pdf": pdf("Words", PICTURE),
    }
    return lambda data: check_document(*choice(list(files), data)), as_choices(files.values())


@target("mobpack_runtime")
def office_documents():
    """One part is changed and zipped again, since a damaged zip never reaches the XML's readers."""
    from tests.documents.samples import WORD, cell, docx, paragraph, xlsx, zipped

    numbering = (
        '<w:abstractNum w:abstractNumId="0"><w:lvl w:ilvl="0"><w:numFmt w:val="upperRoman"/>'
        '<w:start w:val="4"/><w:lvlText w:val="%1."/></w:lvl></w:abstractNum>'
        '<w:num w:numId="1"><w:abstractNumId w:val="0"/></w:num>'
    )
    header = {"word/header1.xml": f"<w:hdr {WORD}>{paragraph('Draft')}</w:hdr>"}
    word = docx(paragraph("Terms", "H1"), numbering=numbering, parts=header)
    places = []
    for sample in word, xlsx(Sheet=[cell("a") + '<c s="1"><v>45000</v></c>']):
        with zipfile.ZipFile(io.BytesIO(sample)) as archive:
            parts = {name: archive.read(name) for name in archive.namelist()}
        places += [(parts, name) for name in parts]

    def check(data):
        (parts, name), content = choice(places, data)
        check_document("a.docx", zipped(parts | {name: content}))

    return check, as_choices(parts[name] for parts, name in places)


@target("mobpack", "yaml")
def skills():
    from mobpack.packs.source.front_matter import read_skill_file
    from mobpack_runtime.team.definition.diagnostics import Report

    def check(data):
        report = Report()
        skill = read_skill_file("skills/a/SKILL.md", as_text(data), report)
        if not report.failed:
            assert skill.name == "a" and skill.description.encode()

    more = b'license: &x "\\u00e9"\nmetadata: {a: *x}\nallowed-tools: [b]\nother: >\n  c\n'
    return check, [b"---\nname: a\ndescription: b\n%b---\nBody" % each for each in (b"", more)]


@target("mobpack_runtime")
def search_index():
    """Whoever signs a pack chooses every byte of its index."""
    from mobpack.packs.building import build
    from mobpack_runtime.errors import InputError
    from mobpack_runtime.pack.paths import SEARCH_FOLDER
    from mobpack_runtime.search.library import Library
    from tests.packs.helpers import contents, open_bytes
    from tests.tools.helpers import source

    assets = {"assets/a.md": "# Zebra\nA zebra grazes", "assets/b.html": "<p>zebra", "assets/c": ""}
    with tempfile.TemporaryDirectory() as scratch:
        team = source(Path(scratch, "team"), "tools.builtins = true", assets)
        pack = open_bytes(Path(build(team, Path(scratch, "pack")).path).read_bytes())
    files = contents(pack)
    paths = [path for path in files if path.startswith(SEARCH_FOLDER)]

    async def search(changed):
        async def read(path):
            return changed[path] if path in changed else await pack.read(path)

        other = SimpleNamespace(files=pack.files, read=read)
        library = Library(other)
        for hit in await library.search(other, "zebra grazes"):
            assert hit.path in assets
        assert {*library.unreadable} <= {*assets}

    def check(data):
        with suppress(InputError):
            asyncio.run(search(dict([choice(paths, data)])))

    return check, as_choices(files[path] for path in paths)


@target("mobpack")
def proxy_requests():
    """What is passed on is one request, for the host that was checked."""
    from mobpack.confinement.proxy_requests import body_of, read_request

    def check(data):
        source = io.BufferedReader(io.BytesIO(data))
        try:
            request = read_request(source)
            body = b"".join(body_of(request, source))
        except ValueError:
            return
        if not request.is_tunnel:
            head = request.head(f"http://{request.authority}{request.path}")
            passed = io.BufferedReader(io.BytesIO(head + body))
            again = read_request(passed)
            assert (again.host, again.port) == (request.host, request.port)
            assert b"".join(body_of(again, passed)) == body
            assert passed.read() == (b"\r\n" if request.length is None else b"")

    return check, [
        b"CONNECT [::1]:443 HTTP/1.1\r\nProxy-Connection: close\r\n\r\n",
        b"POST http://a.test:81/b?c HTTP/1.1\r\nHost: d\r\nContent-Length: 2\r\nX: y\r\n\r\nab",
        b"PUT http://a.test HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n2;x\r\nab\r\n0\r\n\r\n",
    ]


@target("mobpack")
def one_file_pages():
    from mobpack.packs.in_page import PACK_ELEMENT, pack_in
    from mobpack_signing.errors import InputError, RefusedError

    scratch = tempfile.TemporaryDirectory()

    def check(data):
        page = Path(scratch.name, "team.html")
        page.write_bytes(data)
        with suppress(InputError, RefusedError), pack_in(page) as pack:
            pack.seek(0)
            written = data.partition(PACK_ELEMENT)[2].partition(b">")[2].partition(b"</script>")[0]
            assert data.count(PACK_ELEMENT) == 1 and pack.read() == base64.b64decode(written)

    return check, [b"<!doctype html>\n" + PACK_ELEMENT + b' id="p">YSBwYWNrIQ==</script><p>']


@target("mobpack_runtime")
def piece_lists():
    """Nothing signs a site's list of pieces, or the parts of the index that it names."""
    import zstandard

    from mobpack.platform.pack_reading import NativePlatform
    from mobpack_runtime.pack import open_pack
    from mobpack_runtime.pack.errors import damaged
    from mobpack_runtime.pack.pieces import PiecesSource, parse_piece_list, piece_name
    from mobpack_signing.errors import RefusedError
    from tests.packs.fuzz import Sample

    sample = Sample("mobpack")
    index = json.loads(sample.parts[0])
    entries = []
    end = 0
    for entry in index["files"]:
        entries.append(entry | {"offset": entry["offset"] - end})
        end = entry["offset"] + entry["size"]
    parts = [json.dumps(part).encode() for part in (index | {"files": []}, entries)]
    rest = sample.data[len(sample.archive.index_frame) :]

    async def read_files(listing, index_parts):
        """None if the pack is refused. With no `listing`, a true one is made."""
        frames = list(map(zstandard.compress, index_parts))
        stored = {piece_name(data): data for data in (*frames, rest)}

        async def load(name):
            if name not in stored:
                raise damaged("a piece is missing")
            return stored[name]

        with suppress(RefusedError):
            listed = parse_piece_list(listing_of(index_parts) if listing is None else listing)
            source = await PiecesSource.open(listed, load, NativePlatform())
            pack = await open_pack(source, sample.trust, NativePlatform())
            return {path: await pack.read(path) for path in pack.files}

    def listing_of(index_parts):
        named = [[piece_name(zstandard.compress(part)), len(part)] for part in index_parts]
        pieces = [[piece_name(rest), len(rest)]]
        listed = {"mobpack_pieces": 1, "pieces": pieces, "first": 1, "index_parts": named}
        return json.dumps(listed).encode()

    def check(data):
        place, content = choice([0, 1, "listing"], data)
        index_parts = [content if number == place else part for number, part in enumerate(parts)]
        listing = content if place == "listing" else None
        assert asyncio.run(read_files(listing, index_parts)) in (None, sample.files)

    assert asyncio.run(read_files(None, parts)) == sample.files
    return check, as_choices([*parts, listing_of(parts)])


@target("mobpack")
def chat_requests():
    from mobpack.server.completions.requests import read_request, run_params
    from mobpack_runtime.errors import InputError
    from mobpack_runtime.team import team_from_definition

    messages = {"main": "{{ params.prompt }}", "pair": "{{ params.a }} {{ params.b }}"}
    flows = {name: {"steps": {"s": {"role": "w", "message": m}}} for name, m in messages.items()}
    team = team_from_definition({"id": "t", "profiles": {"w": {"model": "gpt-x"}}, "flows": flows})

    def check(data):
        with suppress(InputError):
            assert run_params(team, read_request(data))["flow"] in flows

    parts = [
        {"type": "text", "text": "a"},
        {"type": "image_url", "image_url": {"url": "data:image/png;base64,YQ=="}},
        {"type": "file", "file": {"filename": "a.txt", "file_data": "YQ=="}},
    ]
    earlier = {"role": "system", "content": "b"}
    requests = [
        {"model": "t", "n": 1, "messages": [earlier, {"role": "user", "content": parts}]},
        {"model": "t/pair", "messages": [{"role": "user", "content": '{"a": 1, "b": "c"}'}]},
    ]
    return check, [json.dumps(request).encode() for request in requests]


@target("mobpack_runtime")
def thinking_tags():
    """However a reply is cut, what stays on show is its answer."""
    from mobpack_runtime.messages import Message, Text
    from mobpack_runtime.providers.thinking import ThinkingStream, part_thinking

    def check(data):
        step, content = choice([1, 3, 50], data)
        text = as_text(content)
        parted = part_thinking(Message("assistant", (Text(text),)))
        assert text.endswith(parted.text) and part_thinking(parted).text == parted.text
        shown = []

        def on_delta(kind, piece):
            if kind == "restart":
                shown.clear()
            elif kind == "text":
                shown.append(piece)

        stream = ThinkingStream(on_delta)
        for start in range(0, len(text), step):
            stream.feed(text[start : start + step])
        stream.finish(parted.text)
        assert "".join(shown) == parted.text

    return check, as_choices(
        [
            b" <think>a `</think>` b</think>\n[THINK]c[/THINK] d",
            b'a "</think>" b\n</seed:think>\n```\n</think>\n```',
            "◁think▷a◁/think▷<|channel>thought b<channel|>c".encode(),
        ]
    )


@target("mobpack_runtime")
def calls_in_text():
    from mobpack_runtime.providers.text_calls import split_calls

    schemas = {"f": {"properties": {"a": {"type": "string"}, "n": {"type": "integer"}}}}

    def check(data):
        text = as_text(data)
        words, calls = split_calls(text, schemas)
        assert text.startswith(words) if calls else words == text
        assert all(call.name == "f" and call.arguments.encode() for call in calls)

    return check, [
        b'Now:\n<tool_call>{"name": "f", "arguments": {"n": 1}}</tool_call>',
        b"<function=f><parameter=n>\n1\n</parameter><parameter=a>b</parameter></function>",
        b"<tool_call>f<arg_key>n</arg_key><arg_value>[1]</arg_value>",
        b'[TOOL_CALLS]f[ARGS]{"a": "b"}',
        b'```py\n[f(a="b\\u00e9", n=-1), f(a={"c": (1.5, None)})]```',
    ]
