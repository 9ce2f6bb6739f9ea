"""e2e/test_documents.py runs this file on Pyodide too."""

import io
import random

import pytest

from mobpack_runtime.documents import Place, extract, media_type_of
from mobpack_runtime.errors import InputError
from tests.documents.samples import OLE, PICTURE, WORD, cell, docx, paragraph, pdf, xlsx, zipped


def read(name, data, max_chars=1_000_000):
    return extract(name, io.BytesIO(data), max_chars=max_chars)


def places(document):
    return [part.place for part in document.parts]


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("utf-8", "Søren \x1b[0m 退款\n"),
        ("utf-8-sig", "name;price\nMüller;12 €\n"),
        ("utf-16", "name\tcity\nSøren\t北京\n"),
        ("utf-16-le", "Refunds take thirty days.\n"),
        ("cp1252", "Name;Preis\nMüller;12 €\n"),
        ("cp1252", "The “refund” is due at the café.\n"),
        pytest.param("cp1252", "plain line\n" * 30_000 + "Le café à côté\n", id="late"),
        ("gbk", "客户可以在三十天内申请退款。\n"),
        ("shift_jis", "返金は三十日以内に行われます。\n"),
        ("cp1251", "Возврат денег в течение месяца\n"),
    ],
)
def test_text_is_read_in_its_encoding_with_any_line_ends(encoding, text):
    for line_end in "\n", "\r\n", "\r":
        assert read("a.csv", text.replace("\n", line_end).encode(encoding)).text == text


def test_markdown_is_kept_and_cut_at_its_headings():
    text = (
        "---\ntitle: x\n---\nIntro\n# Terms #\n```sh\n# a comment\n```\n## C#\nSharp\n\n"
        "Refunds\n-------\nSoon\n#hashtag\n# Annex\n"
    )
    document = read("a.md", text.encode())
    assert document.text == text
    assert [place.headings for place in places(document)] == [
        (),
        ("Terms",),
        ("Terms", "C#"),
        ("Terms", "Refunds"),
        ("Annex",),
    ]


def test_html_gives_what_a_reader_sees():
    html = """<!doctype html><title>Shop</title><style>p {}</style><script>let a = "<p>"</script>
    <h1>Re<b>funds</b></h1><p>Fish &amp;
    chips<br>daily<ol start=3><li><p>one<ul><li>inner</ul><li>two</ol>
    <h2>Prices</h2><table><tr><th colspan=2>Item<th>Cost<tr><td><p>a|b<p>c<td><td>5</table>
    <pre>x\n  y</pre>"""
    document = read("page", html.encode())
    assert document.text == (
        "Shop\n\n# Refunds\n\nFish & chips\ndaily\n3. one\n  - inner\n4. two\n\n"
        "## Prices\n\n| Item |  | Cost |\n| a\\|b c |  | 5 |\n\nx\n  y\n\n"
    )
    assert places(document)[-1] == Place(headings=("Refunds", "Prices"))


def test_a_pdf_has_a_part_for_each_page_and_names_a_scanned_one():
    document = read("no-suffix", pdf("Café", "", PICTURE, "Last"))
    assert [place.page for place in places(document)] == [1, 3, 4]
    assert document.text == (
        "Café\n\n[This page is a picture with no text. It may be a scan.]\n\nLast\n\n"
    )


def test_word_gives_headings_tables_and_accepted_changes():
    changed = (
        "<w:p><w:del><w:r><w:delText>ten</w:delText></w:r></w:del>"
        "<w:ins><w:r><w:t>thirty</w:t></w:r></w:ins></w:p>"
    )
    cells = "".join(f"<w:tc>{paragraph(text)}</w:tc>" for text in ("a &lt;b&gt;", "c"))
    table = f"<w:tbl><w:tr>{cells}</w:tr></w:tbl>"
    data = docx(paragraph("Terms", "H1"), changed, paragraph("Fees", "H2"), table)
    document = read("a.docx", data)
    assert document.text == "# Terms\n\nthirty\n\n## Fees\n\n| a <b> | c |\n\n"
    assert [place.headings for place in places(document)] == [("Terms",), ("Terms", "Fees")]
    assert read("no-suffix", data) == document


def test_word_keeps_the_numbers_that_it_shows():
    def level(depth, format, pattern, more=""):
        return (
            f'<w:lvl w:ilvl="{depth}"><w:start w:val="1"/><w:numFmt w:val="{format}"/>{more}'
            f'<w:lvlText w:val="{pattern}"/></w:lvl>'
        )

    def item(text, depth, list_id=1):
        place = f'<w:numPr><w:ilvl w:val="{depth}"/><w:numId w:val="{list_id}"/></w:numPr>'
        return paragraph(text).replace("</w:pPr>", f"{place}</w:pPr>")

    levels = [
        level(0, "upperRoman", "Article %1", '<w:pStyle w:val="H1"/>'),
        level(1, "decimal", "%1.%2", "<w:isLgl/>"),
        level(2, "lowerLetter", "(%3)"),
        level(3, "bullet", "o"),
    ]
    numbering = (
        f'<w:abstractNum w:abstractNumId="0">{"".join(levels)}</w:abstractNum>'
        '<w:num w:numId="1"><w:abstractNumId w:val="0"/></w:num>'
        '<w:num w:numId="2"><w:abstractNumId w:val="0"/>'
        '<w:lvlOverride w:ilvl="0"><w:startOverride w:val="9"/></w:lvlOverride></w:num>'
    )
    data = docx(
        *(paragraph("Fees", "H1"), item("Rent", 1), item("Day", 2), paragraph("Note")),
        *(item("Night", 2), item("Dot", 3), item("Tax", 1), item("Local", 2), item("Off", 0, 0)),
        *(paragraph("Term", "H1"), item("Start", 1), item("Annex", 0, 2), item("Last", 0, 2)),
        numbering=numbering,
    )
    assert read("a.docx", data).text.split("\n\n") == [
        *("# Article I Fees", "1.1 Rent", "(a) Day", "Note", "(b) Night", "      - Dot"),
        *("1.2 Tax", "(a) Local", "Off", "# Article II Term", "2.1 Start"),
        *("Article IX Annex", "Article X Last", ""),
    ]


def test_excel_gives_values_as_they_are_meant():
    numbers = (
        '<c s="1"><v>45352</v></c><c s="2"><v>0.07</v></c><c s="3"><v>501</v></c>'
        '<c><v>0.30000000000000004</v></c><c t="b"><v>1</v></c>'
    )
    formulas = '<c><f>1+1</f><v>2</v></c><c t="str"><f>""</f><v/></c><c><f>2+2</f></c>'
    data = xlsx(Prices=[cell("Søren"), "", numbers, formulas], Empty=[], Notes=[cell("a\nb")])
    document = read("a.xlsx", data)
    assert document.text == (
        "# Prices\n\n| Søren |\n| 2024-03-01 | 7% | 00501 | 0.3 | TRUE |\n| 2 |  | =2+2 |\n\n"
        "# Notes\n\n| a b |\n\n"
    )
    assert [place.sheet for place in places(document)] == ["Prices", "Notes"]


ENTITIES = '<!DOCTYPE d [<!ENTITY a "aaaa"><!ENTITY b "&a;&a;&a;">]>'
REFUSED = {
    "empty.pdf": (b"", "document_empty"),
    "blank.txt": (b" \n", "document_empty"),
    "blank.pdf": (pdf(""), "document_empty"),
    "blank.docx": (docx(), "document_empty"),
    "blank.xlsx": (xlsx(Sheet=[]), "document_empty"),
    "script.html": (b"<script>draw()</script>", "document_empty"),
    "scan.pdf": (pdf(PICTURE), "document_scanned"),
    "locked.docx": (OLE + "EncryptedPackage".encode("utf-16-le"), "document_encrypted"),
    "old.doc": (OLE, "document_old_format"),
    "renamed.xlsx": (OLE, "document_old_format"),
    "cut.pdf": (pdf("text")[:200], "document_damaged"),
    "cut.docx": (docx(paragraph("text"))[:200], "document_damaged"),
    "tags.docx": (docx("<w:p>"), "document_damaged"),
    "entities.docx": (docx(paragraph("&b;"), prolog=ENTITIES), "document_unsafe"),
    "zip-bomb.docx": (docx("<w:p/>" * 1_000_000), "document_unsafe"),
    "zip-bomb.xlsx": (xlsx(Sheet=["<c/>" * 2_000_000]), "document_unsafe"),
    "photo.txt": (b"\x89PNG\r\n\x1a\n", "document_unsupported"),
    "noise.txt": (bytes(range(256)), "document_unsupported"),
    "files.zip": (zipped({"a.txt": "a"}), "document_unsupported"),
    "long.txt": (b"a" * 301, "document_too_long"),
    "long.pdf": (pdf("a" * 200, "a" * 200), "document_too_long"),
    "long.docx": (docx(paragraph("a" * 301)), "document_too_long"),
    "long.xlsx": (xlsx(Sheet=[cell("a")] * 100), "document_too_long"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_file_that_gives_no_text_is_named_with_the_cause(name):
    data, code = REFUSED[name]
    with pytest.raises(InputError, match=f"^{name} .*; ") as caught:
        read(name, data, max_chars=300)
    assert caught.value.code == code
    assert caught.value.facts["file"] == name


def test_a_pdf_is_refused_only_if_it_takes_a_password_to_open():
    from pypdf import PdfWriter

    def protected(password):
        writer = PdfWriter(io.BytesIO(pdf("Secret")))
        writer.encrypt(password, "owner")
        writer.write(buffer := io.BytesIO())
        return buffer.getvalue()

    assert read("a.pdf", protected("")).text == "Secret\n\n"
    with pytest.raises(InputError, match="is encrypted"):
        read("a.pdf", protected("sesame"))


def test_a_large_text_is_refused_unread():
    file = io.BytesIO(b"a" * 1_000_000)
    with pytest.raises(InputError, match="more than 1,000 characters"):
        extract("a.log", file, max_chars=1_000)
    assert file.tell() == 0
    assert read("a.txt", "😀😀".encode("utf-8-sig"), max_chars=2).text == "😀😀"


@pytest.mark.parametrize(
    ("name", "head", "media_type"),
    [
        ("A.CSV", b"a;b", "text/csv"),
        ("photo.png", b"\xff\xd8\xff\xe0", "image/jpeg"),
        ("pdf", b"words", "text/plain"),
        ("tool.py", b"import os", "text/plain"),
        ("data", b"\0\1", "application/octet-stream"),
    ],
)
def test_a_signature_outweighs_a_name(name, head, media_type):
    assert media_type_of(name, head) == media_type


@pytest.mark.parametrize(
    ("name", "whole"),
    [
        ("a.pdf", pdf("One", "Two")),
        ("a.docx", docx(paragraph("One", "H1"))),
        ("a.xlsx", xlsx(Sheet=[cell("One")])),
        ("a.html", b"<![if x]><h1>a</h1><ol><li>b</ol><table><tr><td>c</table>&#1;"),
        ("a.md", b"# a\n```\nb\n```\n\nc\n==\n"),
    ],
    ids=["pdf", "docx", "xlsx", "html", "md"],
)
def test_any_damage_gives_text_or_an_input_error(name, whole):
    chance = random.Random(1)
    for _ in range(60):
        data = bytearray(whole)
        for _ in range(chance.randint(1, 4)):
            data[chance.randrange(len(data))] = chance.randrange(256)
        try:
            assert read(name, bytes(data)).text.strip().encode()
        except InputError as error:
            assert error.code.startswith("document_")


def test_word_gives_each_header_and_footer_once_after_the_body():
    def part(*body):
        return f"<w:hdr {WORD}>{''.join(body)}</w:hdr>"

    changed = (
        "<w:p><w:r><w:t>Ref.</w:t><w:tab/></w:r><w:del><w:r><w:delText>6</w:delText></w:r></w:del>"
        "<w:ins><w:r><w:t>7</w:t></w:r></w:ins></w:p>"
    )
    box = f"<w:p><w:r><w:t>Acme</w:t><w:pict>{paragraph('In a box')}</w:pict></w:r></w:p>"
    parts = {
        "word/header1.xml": part(paragraph("Draft, not binding"), changed),
        "word/header2.xml": part(paragraph("Draft, not binding"), box),
        "word/footer1.xml": part(paragraph("VAT 123"), paragraph("")),
    }
    document = read("a.docx", docx(paragraph("Terms", "H1"), paragraph("Pay"), parts=parts))
    assert document.text == (
        "# Terms\n\nPay\n\nPage header:\nDraft, not binding\nRef. 7\nAcme\nIn a box\n\n"
        "Page footer:\nVAT 123\n\n"
    )
    assert places(document)[-1] == Place()
