"""Limits on a pack's Python tools and their dependencies."""

MAX_TOOLS = 1_000
MAX_MODULES = 2_000  # that the tools of one pack import from it
MAX_TYPE_PARTS = 2_000  # in one tool's schema, with every alias written out
MAX_TYPE_DEPTH = 24
MAX_PACKAGES = 1_000  # named, or locked
MAX_REQUIREMENT_CHARS = 2_000

CALL_MS = 60_000  # for a tool that names no timeout
MAX_CALL_MS = 3_600_000
START_SECONDS = 180.0  # to start Python, and again to import a tool's module
MAX_RESULT_BYTES = 16 << 20
OUTPUT_BYTES = 2_000  # the end of what a process printed, kept to explain its death

MAX_PROCESSES = 16  # for each mob; a process takes one call at a time
MAX_PROCESSES_OVERALL = 32  # for all mobs together
MAX_DENO_PROCESSES = 4  # for each mob; each holds a Pyodide
MAX_PAGE_WORKERS = 2
MAX_PAGE_WORKERS_OVERALL = 4
MAX_COPIED_BYTES = 1 << 20  # of a pack's smallest files, for each process; the rest are shared
MAX_MOUNTED_INPUTS = 64  # the largest, where they cannot be linked; the rest are copied
PATIENCE_SECONDS = 0.02  # for a busy process, before another is started
IDLE_SECONDS = 60.0
EXIT_SECONDS = 2.0
DRAIN_SECONDS = 0.02  # for the last output of a process that has died
MAX_PAGE_FILE_BYTES = 256 << 20  # a worker holds the pack's files in memory

INSTALL_SECONDS = 900.0  # to lock, install or download
SOURCE_BUILD_SECONDS = 3_600.0
MAX_WHEEL_BYTES = 512 << 20
INSTALLER_ERROR_CHARS = 1_500
