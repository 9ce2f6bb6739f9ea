"""Limits on taking the text out of a file. The caller sets the limit on the text itself."""

HEAD_BYTES = 1_024  # of a file, to tell its kind
MAX_HTML_BYTES = 64 << 20
MAX_WORD_XML_BYTES = 64 << 20  # some thousand pages; its reader holds them all in memory
MAX_EXCEL_XML_BYTES = 1 << 30  # its reader streams the rows
MAX_OFFICE_PARTS = 20_000  # files inside a Word or Excel file
MAX_EXPANSION = 200  # of XML that is larger than SMALL_XML_BYTES; real files stay below 50
SMALL_XML_BYTES = 4 << 20
MAX_HEADING_CHARS = 200  # in the name of a place
MAX_LIST_DEPTH = 10  # deeper lists are indented no further
