"""Bounds on what one record may hold. Each is far above real use, and keeps every output small enough to publish."""

MAX_RECORD_BYTES = 4 * 1024 * 1024
# A forward is encoded anew with its defaults written out, which adds up to 30 bytes to each entry of an inventory.
MAX_FORWARD_BYTES = 2 * MAX_RECORD_BYTES
MAX_SPEC_BYTES = 256 * 1024
MAX_SPEC_DEPTH = 64
MAX_NAME_LENGTH = 1024
MAX_COUNT = 1_000_000
MAX_INVENTORY_ENTRIES = 50_000
MAX_COPIES = 256
MAX_GPUS = 64
MAX_NODES_OF_TASK = 20_000
MAX_NAMESPACES = 10_000
MAX_LABELS = 1000
# A node's labels travel with its inventory, and the two must fit in one forward.
MAX_LABEL_BYTES = 256 * 1024
MAX_SELECTORS = 100
MAX_GLOBS = 1000
MAX_APPROVED_COMMANDS = 1000
MAX_UNKNOWN_SETTINGS = 100
# Free text is cut to this, and not refused.
MAX_NOTE_LENGTH = 1024
MAX_INTEGER = 2**63 - 1
# With these two, no time plus a few durations can leave the calendar.
MAX_YEAR = 3000
MAX_DURATION_SECONDS = 100 * 365 * 86400
