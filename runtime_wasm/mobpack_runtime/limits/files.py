"""Limits on the files of a run."""

MAX_FILE_BYTES = 16 << 30
MAX_RUN_FILES = 100_000  # in and out together
MAX_RUN_BYTES = 64 << 30
MAX_NAME_BYTES = 200  # of an input's name, which leaves room to number it
MAX_TEXT_CHARS = 32_000_000  # taken out of one file
MAX_FLOW_TEXT_CHARS = 256_000_000  # of all the files that a flow's templates read
MAX_RESULT_IMAGES = 20  # that a model is shown of one tool result
MAX_RESULT_IMAGE_BYTES = 3_750_000  # 5 MB in base64, which every model API takes
MAX_FILES_NAMED = 100  # in the message that tells a member of them
MAX_PARAM_FILE_BYTES = 64 << 20

UPLOAD_SECONDS = 3600.0  # until an upload that no run has taken is erased
MAX_WAITING_UPLOADS = MAX_RUN_FILES
MAX_WAITING_BYTES = MAX_RUN_BYTES
UPLOAD_SILENCE_SECONDS = 60.0

PIECE_BYTES = 1 << 20  # read, written or stored at a time
DEFAULT_RPC_PIECE_BYTES = 64 << 10
MAX_RPC_PIECE_BYTES = 4 << 20
MAX_SEARCH_MATCHES = 50
MATCH_CONTEXT_CHARS = 150  # on each side
