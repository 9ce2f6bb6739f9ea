"""Limits on building, serving and running a site."""

# In the page.
PACK_HEAD_BYTES = 256 << 10  # asked for while Python starts; a site's larger pack is in pieces
PIECES_AT_ONCE = 64  # requests; a browser fails them when a great many wait
PACK_SILENCE_SECONDS = 60.0
KEEP_WHOLE_PACK_BYTES = 16 << 20  # of a larger pack at a URL, the store keeps only what was read
KEPT_PIECE_BYTES = 8 << 20
STORE_OPEN_SECONDS = 15.0
POLICY_REPORT_SECONDS = 0.05  # a browser reports a blocked request just after failing it
PAGE_CALL_SECONDS = 600.0  # the longest silence of a tool or model that the page supplies
MAX_PAGE_REPLY_CHARS = 16 << 20
LOOP_SLICE_SECONDS = 0.008  # then the worker takes in messages and network data

# A model in the page.
WEIGHTS_PIECE_BYTES = 16 << 20  # some static hosts take no file over 25 MiB
PAGE_CONTEXT_TOKENS = 8_192
LARGE_WEIGHTS_BYTES = 2_000_000_000
LARGE_WEIGHTS_CONTEXT_TOKENS = 4_096  # without a GPU
MAX_WEIGHTS_WITHOUT_GPU_BYTES = 3_200_000_000

# At build time.
MAX_SITE_FILE_BYTES = 20 << 20  # static hosts refuse larger ones, some from 25 MiB
WHOLE_INDEX_SHARE = 0.005  # an index that is more of its pack than this is cut into parts
DOWNLOAD_SECONDS = 600.0
DOWNLOAD_ERROR_CHARS = 600
MAX_ONE_FILE_BYTES = 256 << 20  # as Base64, this stays below the longest text that a browser holds
NODE_SECONDS = 600.0
NODE_ERROR_CHARS = 3000
VERSION_SECONDS = 30.0  # for a program to say its version

# In `web serve --proxy`.
MAX_PROXY_REQUEST_BYTES = 64 << 20
