"""Limits on search, and on the index of a pack's assets."""

MAX_ASSET_BYTES = 32 << 20  # of a text file, to be read or searched
MAX_DOCUMENT_BYTES = 256 << 20  # likewise of a PDF, Word or Excel file, which is mostly pictures
MAX_ASSET_CHARS = 32 << 20
MAX_INDEXED_CHARS = 512 << 20  # of one pack
MAX_JOINED_CHARS = 32  # of each half of a word such as ERR-42
MAX_TITLE_CHARS = 150  # a longer first line is not a title
PASSAGE_CHARS = 4_000  # a longer page or section is ranked in parts
INDEX_SLICE_SECONDS = 0.005  # between two turns of the loop

MAX_QUERY_CHARS = 2_000
SEARCH_HITS = 8
SNIPPET_CHARS = 400
NAMED_AS_UNSEARCHED = 5  # assets, in a result

WORD_FILE_POSTINGS = 16_000  # about 48 KB, which a page fetches for one word
MAX_WORD_FILES = 512
TEXT_FILE_CHARS = 128 << 10  # extracted texts share a file up to this size

CACHED_INDEXES = 4
CACHED_WORD_FILES = 128  # of one pack
CACHED_TERMS = 64  # likewise, where it ships no index
CACHED_TEXTS = 16  # likewise, up to MAX_ASSET_CHARS in all
