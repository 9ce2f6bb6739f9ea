"""The text of a file: plain text, Markdown, CSV, HTML, PDF, Word or Excel.

Each kind's reader, and the library behind it, is imported when a file of that kind is read.
"""

from mobpack_runtime.documents.document import Document, Part, Place
from mobpack_runtime.documents.extraction import extract
from mobpack_runtime.documents.media_types import media_type_of

__all__ = ["Document", "Part", "Place", "extract", "media_type_of"]
