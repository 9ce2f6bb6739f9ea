"""Limits on packs, keys and downloads."""

MAX_FILES = 100_000
MAX_FILE_BYTES = (8 << 30) - 1  # the most that a tar header's octal field holds
MAX_PACK_BYTES = 32 << 30  # unpacked
MAX_PATH_BYTES = 1_024
MAX_SEGMENT_BYTES = 255
MAX_PATH_DEPTH = 32
MAX_NAME_CHARS = 200  # of a pack, a version or a signer

MAX_INDEX_BYTES = 24 << 20
MAX_FRAME_BYTES = 4 << 20
MAX_PIECE_BYTES = 2 * MAX_FRAME_BYTES  # of a pack that is stored in pieces; any frame fits
MAX_WINDOW_BYTES = 8 << 20
MAX_SIGNATURES = 32
MAX_SIGNATURES_BYTES = 256 << 10
MAX_MANIFEST_BYTES = 256 << 10

# One file read into memory. `verify` and `unpack` stream, so these do not bind them.
MAX_READ_BYTES = 1 << 30
MAX_UNVERIFIED_READ_BYTES = 32 << 20

# What no trusted key vouches for may expand to this many bytes, plus this many times its size.
FREE_EXPANSION_BYTES = 32 << 20
MAX_EXPANSION_RATIO = 100

MAX_MEERKAT_PACK_BYTES = 4 << 30  # unpacked
MAX_TAR_RECORD_BYTES = 64 << 10  # a long name or PAX record
MAX_PAX_FIELDS = 32  # for one file
MAX_TAR_RECORDS_BYTES = 32 << 20  # all of them together

MAX_KEY_FILE_BYTES = 1 << 20
SECRET_SCAN_BYTES = 64 << 10  # how far into each file the builder looks for a private key
MAX_SOURCE_ENTRIES = 1_000_000  # files and folders that the builder looks at

GIT_SECONDS = 120.0  # to tell a source folder's revision

MAX_DOWNLOAD_BYTES = 33 << 30
MAX_OCI_MANIFEST_BYTES = 4 << 20
NETWORK_SECONDS = 60.0  # of silence
CACHED_FRAMES = 4
