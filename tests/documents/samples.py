"""Small files of each kind, made without the libraries that read them."""

import io
import zipfile

RELATIONS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
PACKAGE = "http://schemas.openxmlformats.org/package/2006"
WORD = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'
SHEET = 'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'
OLE = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1".ljust(512, b"\0")
PICTURE = None  # a page of a PDF that is only a picture


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, text in files.items():
            archive.writestr(zipfile.ZipInfo(name), text, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def pdf(*pages):
    font = "<</Type/Font/Subtype/Type1/BaseFont/Helvetica/Encoding/WinAnsiEncoding>>"
    kids = " ".join(f"{3 + 2 * number} 0 R" for number in range(len(pages)))
    objects = ["<</Type/Catalog/Pages 2 0 R>>", f"<</Type/Pages/Count {len(pages)}/Kids[{kids}]>>"]
    for text in pages:
        drawn = f"BT /F 12 Tf 72 720 Td ({text}) Tj ET"
        if text is PICTURE:
            drawn = "q BI /W 1 /H 1 /BPC 8 /CS /G ID x EI Q"
        objects.append(
            "<</Type/Page/Parent 2 0 R/MediaBox[0 0 612 792]"
            f"/Resources<</Font<</F{font}>>>>/Contents {len(objects) + 2} 0 R>>"
        )
        objects.append(f"<</Length {len(drawn)}>>\nstream\n{drawn}\nendstream")
    body = "%PDF-1.4\n"
    table = f"xref\n0 {len(objects) + 1}\n0000000000 65535 f \n"
    for number, content in enumerate(objects, start=1):
        table += f"{len(body):010} 00000 n \n"
        body += f"{number} 0 obj\n{content}\nendobj\n"
    end = f"trailer\n<</Size {len(objects) + 1}/Root 1 0 R>>\nstartxref\n{len(body)}\n%%EOF\n"
    return (body + table + end).encode("cp1252")


def paragraph(text, style="Normal"):
    return f'<w:p><w:pPr><w:pStyle w:val="{style}"/></w:pPr><w:r><w:t>{text}</w:t></w:r></w:p>'


def docx(*body, prolog="", numbering="", parts=None):
    """Its headings' styles are `H1` and `H2`, since Word translates the ids."""
    styles = "".join(
        f'<w:style w:type="paragraph" w:styleId="H{n}"><w:name w:val="heading {n}"/>'
        '<w:pPr><w:numPr><w:numId w:val="1"/></w:numPr></w:pPr></w:style>'
        for n in (1, 2)
    )
    document = f"{prolog}<w:document {WORD}><w:body>{''.join(body)}</w:body></w:document>"
    return zipped(
        {
            "[Content_Types].xml": f'<Types xmlns="{PACKAGE}/content-types"/>',
            "word/document.xml": document,
            "word/styles.xml": f"<w:styles {WORD}>{styles}</w:styles>",
        }
        | (parts or {})
        | (
            {"word/numbering.xml": f"<w:numbering {WORD}>{numbering}</w:numbering>"}
            if numbering
            else {}
        )
    )


def cell(text):
    return f'<c t="inlineStr"><is><t>{text}</t></is></c>'


def xlsx(**sheets):
    """Each sheet is a list of rows in XML. Style 1 is a date, 2 a percentage, 3 five digits."""
    main = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet.main+xml"
    names = relations = ""
    files = {}
    for n, (name, rows) in enumerate(sheets.items(), start=1):
        names += f'<sheet name="{name}" sheetId="{n}" r:id="r{n}"/>'
        relations += f'<Relationship Id="r{n}" Type="{RELATIONS}/worksheet" Target="{n}.xml"/>'
        data = "".join(f"<row>{row}</row>" for row in rows)
        files[f"xl/{n}.xml"] = (
            f'<worksheet {SHEET}><dimension ref="A1"/><sheetData>{data}</sheetData></worksheet>'
        )
    formats = "".join(f'<xf numFmtId="{number}"/>' for number in (0, 14, 10, 164))
    files["xl/styles.xml"] = (
        f'<styleSheet {SHEET}><numFmts><numFmt numFmtId="164" formatCode="00000"/></numFmts>'
        "<fonts><font/></fonts><fills><fill><patternFill/></fill></fills>"
        "<borders><border/></borders>"
        f"<cellXfs>{formats}</cellXfs>"
        '<cellStyleXfs><xf/></cellStyleXfs><cellStyles><cellStyle name="Normal" xfId="0"/>'
        "</cellStyles></styleSheet>"
    )
    files["[Content_Types].xml"] = (
        f'<Types xmlns="{PACKAGE}/content-types">'
        f'<Override PartName="/xl/workbook.xml" ContentType="{main}"/></Types>'
    )
    files["xl/workbook.xml"] = (
        f'<workbook {SHEET} xmlns:r="{RELATIONS}"><sheets>{names}</sheets></workbook>'
    )
    files["xl/_rels/workbook.xml.rels"] = (
        f'<Relationships xmlns="{PACKAGE}/relationships">{relations}</Relationships>'
    )
    return zipped(files)
