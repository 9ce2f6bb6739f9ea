"""Limits between a controller and its member hosts."""

PROBE_SECONDS = 0.5  # how often a caller asks whether its open calls have arrived
BRIEF_SILENCE_SECONDS = 5.0  # then a spawn or a read fails
LONG_SILENCE_SECONDS = 120.0  # then a turn fails, and a host lets go of the turn
LISTING_SECONDS = 1.5
INTERRUPT_SECONDS = 2.0  # then the mob ends the turn without its host
LIVE_SECONDS = 0.03  # deltas are sent together at most this often

BROKER_KEEPS_SECONDS = 60.0
PIECE_BYTES = 512 << 10  # under a broker's default limit for a message
MAX_FRAME_BYTES = 256 << 20
MAX_DESCRIPTOR_BYTES = 16 << 10
MAX_CREDENTIALS_CHARS = 1 << 20
MOBS_KEPT_OPEN = 32
SESSIONS_REMEMBERED = 50_000
EPOCHS_REMEMBERED = 10_000  # starts of a host between two contacts with its controller
