import pytest

from mobpack_runtime.documents import extract
from mobpack_runtime.errors import InputError
from tests.outside_data import OUTSIDE_DATA

pytestmark = pytest.mark.outside_data


def text_of(path):
    with (OUTSIDE_DATA / "documents" / path).open("rb") as file:
        return extract(path, file, max_chars=1_000_000).text


@pytest.mark.parametrize(
    ("path", "words"),
    [
        ("pdf/002-trivial-libre-office-writer.pdf", "Lorem ipsum dolor sit amet"),
        ("pdf/pdflatex-outline.pdf", "Contents"),
        ("pdf/habibi.pdf", "habibi"),
        ("pdf/libreoffice-form.pdf", "First Name: Alice"),
        ("docx/tables.docx", "| Top left | Top right |"),
        ("docx/footnotes.docx", "A tachyon walks into a bar."),
        ("docx/comments.docx", "A tachyon walks into a bar."),
        ("docx/simple-list.docx", "- Apple\n- Banana"),
    ],
)
def test_files_from_other_programs_are_read(path, words):
    assert words in text_of(path)


@pytest.mark.parametrize(
    ("path", "code"),
    [
        ("pdf/grayscale-image.pdf", "document_scanned"),
        ("pdf/libreoffice-writer-password.pdf", "document_encrypted"),
        ("docx/empty.docx", "document_empty"),
    ],
)
def test_files_without_text_are_named_as_such(path, code):
    with pytest.raises(InputError) as caught:
        text_of(path)
    assert caught.value.code == code
