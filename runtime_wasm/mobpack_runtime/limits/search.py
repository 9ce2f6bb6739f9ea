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

# A segment of a shipped index covers at most the smaller of these shares of the assets' bytes.
SEGMENT_OF_ALL_ASSETS = 24  # so that a change costs about a hundredth of the pack
SEGMENT_OF_SEARCHED_ASSETS = 10  # so that a rebuild is quick
SMALL_SEGMENT_BYTES = 512 << 10  # is never cut
WORD_FILE_POSTINGS = 1_000  # at least; a page fetches such a file of each segment for one word
MAX_WORD_FILES = 32  # of a segment
TEXT_FILE_CHARS = 128 << 10  # extracted texts share a file up to this size

CACHED_INDEXES = 4
CACHED_WORD_BYTES = 16 << 20  # of one pack's word files
CACHED_TERMS = 64  # of one pack
CACHED_TEXTS = 16  # likewise, up to MAX_ASSET_CHARS in all
MAX_VALIDATED_BYTES = 1 << 20  # of documents that `validate` opens, the smallest first
