"""Limits on a team's definition and the files that it names."""

MAX_DEFINITION_BYTES = 32 << 20  # definition.json, mobpack.json, mob.toml, mobpack.toml
MAX_SETTINGS_BYTES = 256 << 10  # manifest.toml, config/defaults.toml
MAX_TEXT_BYTES = 4 << 20  # one skill or schema
MAX_TOTAL_TEXT_BYTES = 64 << 20  # all skills and schemas, which are held in memory
MAX_PROMPT_CHARS = 16 << 20  # one profile's skills together
MAX_ATTACHED_BYTES = 32 << 20  # of an image or a PDF in a file block
MAX_FRONT_MATTER_CHARS = 64 << 10  # of a SKILL.md
MAX_SKILL_FOLDERS_IN_PROMPT = 3  # a member with more loads each when it needs it
MAX_IMAGE_BYTES = 20 << 20

MAX_NESTING = 128  # tables and lists; each loop takes three levels
MAX_LOOP_DEPTH = 32
MAX_FLOW_STEPS = 10_000
MAX_FLOW_NODES = 20_000  # steps and loops
MAX_ROLE_MEMBERS = 100_000

MAX_DIAGNOSTICS = 200  # of each severity; the rest are counted
MAX_SUGGESTIONS = 30  # searches for a similar name, which are slow
MAX_SUGGESTION_CHOICES = 500  # among more names than this, none is suggested
MAX_QUOTED_CHARS = 80  # of a name or value in a message
MAX_SCHEMA_ERRORS = 20
MAX_SCHEMA_ERROR_CHARS = 300
# A longer prompt is shown as changed, without its lines.
MAX_DIFF_LINES = 5_000
MAX_DIFF_CHARS = 1 << 20

DEFAULT_CONCURRENCY = 8  # of a map
MAX_CONCURRENCY = 1_024
