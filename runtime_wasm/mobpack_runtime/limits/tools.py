"""Limits on the built-in tools, the shell and MCP."""

LISTED_ITEMS = 200  # tasks or assets in one answer
PAGE_CHARS = 20_000  # of an asset or a stored result, in one answer

MAX_TASKS = 10_000
MAX_NOTES = 1_000  # for each member
MAX_TITLE_CHARS = 200  # of a task's subject or a note's name
MAX_NOTE_CHARS = 8_000  # and of a task's description

SHELL_SECONDS = 120
MAX_SHELL_SECONDS = 600
SHELL_OUTPUT_BYTES = 60_000  # half from the start, half from the end
SHELL_DRAIN_SECONDS = 1.0  # for the last output of a command that has ended

MCP_CONNECT_SECONDS = 60
MAX_MCP_CONNECT_SECONDS = 600
MCP_CALL_SECONDS = 300.0
MCP_PING_SECONDS = 30.0
MCP_CANCEL_SECONDS = 1.0
MAX_SKILL_FILE_BYTES = 16 << 20  # that a member can read
NAMED_SKILL_FILES = 50  # a member is told of so many, and can list the rest

MAX_MCP_TOOLS = 1_000  # of one server
MAX_MCP_FILE_BYTES = 256 << 20  # for a file that a server's command names
MAX_MCP_REPLY_BYTES = 16 << 20  # over HTTP
MCP_LOG_BYTES = 64 << 10  # kept of a server's stderr
MCP_ERROR_CHARS = 1_000

MAX_CONFIG_BYTES = 1 << 20  # mcp.toml
