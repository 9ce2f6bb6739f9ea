"""Limits on the built-in tools, the shell and MCP."""

LISTED_ITEMS = 200  # tasks or assets in one answer
PAGE_CHARS = 20_000  # of an asset or a stored result, in one answer

MAX_TASKS = 10_000
MAX_NOTES = 1_000  # for each member
MAX_TITLE_CHARS = 200  # of a task's subject or a note's name
MAX_NOTE_CHARS = 8_000  # and of a task's description

MAX_ASSET_BYTES = 32 << 20  # to be read or searched
MAX_INDEXED_BYTES = 512 << 20  # of one pack
CACHED_INDEXES = 4
PASSAGE_CHARS = 8_000  # a longer text is ranked in parts
INDEX_SLICE_SECONDS = 0.005  # between two turns of the loop
MAX_QUERY_CHARS = 2_000
MAX_QUERY_TERMS = 64
MAX_RANKED_MATCHES = 15_000  # past this, a query's commonest words are left out
SEARCH_HITS = 8
SNIPPET_WORDS = 48
SNIPPET_CHARS = 600

SHELL_SECONDS = 120
MAX_SHELL_SECONDS = 600
SHELL_OUTPUT_BYTES = 60_000  # half from the start, half from the end
SHELL_DRAIN_SECONDS = 1.0  # for the last output of a command that has ended

MCP_CONNECT_SECONDS = 60
MAX_MCP_CONNECT_SECONDS = 600
MCP_CALL_SECONDS = 300.0
MCP_PING_SECONDS = 30.0
MCP_CANCEL_SECONDS = 1.0
MAX_MCP_TOOLS = 1_000  # of one server
MAX_MCP_REPLY_BYTES = 16 << 20  # over HTTP
MCP_LOG_BYTES = 64 << 10  # kept of a server's stderr
MCP_ERROR_CHARS = 1_000

MAX_CONFIG_BYTES = 1 << 20  # mcp.toml
