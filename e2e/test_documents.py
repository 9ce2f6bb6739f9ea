"""Text extraction on the Python that a page has."""

from e2e.pyodide_node import run_pytest
from e2e.sites import load_mob, plain_host
from mobpack.web.cache import read_folder, write_folder
from tests.documents.samples import cell, docx, paragraph, pdf, xlsx

LIBRARIES = {"charsets", "pdf", "word", "excel"}
READ = """
import io
from mobpack_runtime.documents import extract
extract({name!r}, io.BytesIO({data!r}), max_chars=1000).text
"""


def test_each_kind_gives_the_same_text_on_pyodide():
    outcome = run_pytest("tests/documents/test_extraction.py")
    assert outcome.status == 0 and outcome.passed, outcome.output


def test_a_page_fetches_a_library_only_to_read_a_file_of_its_kind(
    starter_site, tmp_path, page, enter
):
    # A site runs no Python but ours, so this copy is given a way in.
    files = read_folder(starter_site)
    (boot,) = (path for path in files if path.endswith("/python.js"))
    hook = b"pyodide._api.on_fatal"
    files[boot] = files[boot].replace(hook, b"globalThis.pyodide = pyodide; " + hook)
    write_folder(tmp_path, files)
    requests = []
    load_mob(page, enter(plain_host(tmp_path, requests=requests)) + "licenses.txt")

    for name, data, text, libraries in [
        ("a.md", "# Café".encode(), "# Café", set()),
        ("a.html", "<p>Café".encode(), "Café\n\n", set()),
        ("a.csv", "客户可以申请退款".encode("gbk"), "客户可以申请退款", {"charsets"}),
        ("a.pdf", pdf("Café"), "Café\n\n", {"pdf"}),
        ("a.docx", docx(paragraph("Café", "H1"), numbering=" "), "# Café\n\n", {"word"}),
        ("a.xlsx", xlsx(Menu=[cell("Café")]), "# Menu\n\n| Café |\n\n", {"excel"}),
    ]:
        code = READ.format(name=name, data=data)
        assert page.workers[0].evaluate("(code) => pyodide.runPython(code)", code) == text
        assert {kind for kind in LIBRARIES if f"/{kind}.bin" in str(requests)} == libraries
        requests.clear()
    for name in "chardet", "cobble", "et_xmlfile", "mammoth", "openpyxl", "pypdf":
        assert f"\n{name} " in files["licenses.txt"].decode()
