"""Why a file gives no text. Each error names the file, the cause and the remedy."""

from collections.abc import Iterator
from contextlib import contextmanager

from mobpack_runtime.errors import InputError, MobpackError


def no_text(name: str) -> InputError:
    message = f"{name} holds no text; check that it is the right file"
    return InputError(message, code="document_empty", file=name)


def scanned(name: str) -> InputError:
    message = (
        f"{name} holds only pictures, as a scan does, and no text; "
        "run text recognition (OCR) on it first"
    )
    return InputError(message, code="document_scanned", file=name)


def encrypted(name: str) -> InputError:
    message = f"{name} is encrypted; save a copy without a password or other protection"
    return InputError(message, code="document_encrypted", file=name)


def old_format(name: str) -> InputError:
    message = f"{name} is in the format of Office 97 to 2003; save it as .docx, .xlsx or PDF"
    return InputError(message, code="document_old_format", file=name)


def unsupported(name: str, media_type: str) -> InputError:
    message = (
        f"{name} is not a kind of file whose text can be read ({media_type}); "
        "save it as plain text, Markdown, CSV, HTML, PDF, .docx or .xlsx"
    )
    return InputError(message, code="document_unsupported", file=name, media_type=media_type)


def damaged(name: str, kind: str) -> InputError:
    message = f"{name} is damaged, or is not {kind}; get it again, or open it and save a new copy"
    return InputError(message, code="document_damaged", file=name)


def bomb(name: str, cause: str) -> InputError:
    message = f"{name} is not safe to open: {cause}; if you trust it, save a new or smaller copy"
    return InputError(message, code="document_unsafe", file=name)


def too_long(name: str, limit: int, unit: str = "characters of text") -> InputError:
    message = f"{name} has more than {limit:,} {unit}; split it into smaller files"
    return InputError(message, code="document_too_long", file=name, limit=limit)


@contextmanager
def parsing(name: str, kind: str) -> Iterator[None]:
    """Given a damaged file, the libraries raise errors of any class."""
    try:
        yield
    except (MobpackError, ImportError):  # a page could not fetch a module
        raise
    except MemoryError:
        raise bomb(name, "it needs more memory than there is") from None
    except Exception as error:
        raise damaged(name, kind) from error
