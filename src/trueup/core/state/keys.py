"""How rows and index entries are named.

A key is a bucket and a suffix; ordered reads stay within one bucket. A row's bucket starts with a capital. An
index's starts with a small letter and the width of its sort field, and each suffix is that field and a row's key.
"""

from typing import Final

Entry = tuple[bytes, bytes]

_LARGEST: Final = 2**64 - 1
_FIRST_INDEX_TAG: Final = ord("a")


def name(text: str) -> bytes:
    # UTF-8 never holds 0xFF, so no name's key is a prefix of another's.
    return text.encode() + b"\xff"


def rising(number: int) -> bytes:
    return number.to_bytes(8)


def falling(number: int) -> bytes:
    return (_LARGEST - number).to_bytes(8)


def reversed_order(sort: bytes) -> bytes:
    return bytes(0xFF - byte for byte in sort)


def after_prefix(prefix: bytes) -> bytes:
    """The first key above all that start with `prefix`."""
    kept = prefix.rstrip(b"\xff")
    return kept[:-1] + bytes([kept[-1] + 1])


def row_key(bucket: bytes, suffix: bytes) -> bytes:
    """The row that a bucket's member is, or points to."""
    return suffix[bucket[1] :] if bucket[0] >= _FIRST_INDEX_TAG else bucket + suffix


def _index(tag: bytes, sort_width: int = 0) -> bytes:
    return tag + bytes([sort_width])


# Each comment gives what follows the tag in the bucket, then the order within it.
DUE: Final = _index(b"d", 9)  # time, then turn
SYNC_DUE: Final = _index(b"s", 8)  # the earliest sync that matters
OPEN_COMMANDS: Final = _index(b"o")
SENT: Final = _index(b"c", 16)  # job or node; command id
BUDGET_QUEUE: Final = _index(b"b", 8)  # place in the queue
ON_NODE: Final = _index(b"n", 1)  # node; not wanted, then wanted
NODELESS: Final = _index(b"l", 8)  # whether the job is at_most_one; when an omission first counts
SUCCESSORS: Final = _index(b"a")  # job and predecessor
IN_GROUP: Final = _index(b"g")  # group
NEEDS_SLOT: Final = _index(b"u", 8)  # job; oldest first
ADOPTABLE: Final = _index(b"e", 8)  # job; oldest first
MEMBERS: Final = _index(
    b"m", 9
)  # job and slot; the active from the best, then those to replace from the newest
KEPT: Final = _index(b"k", 18)  # job; the next to be surplus first
SURPLUS: Final = _index(b"p", 18)  # job; the last to become surplus first
VACANT: Final = _index(b"v", 9)  # job; best claim to room first
WITHOUT_ROOM: Final = _index(b"w", 9)  # job; best claim first
WITH_ROOM: Final = _index(b"r", 9)  # job; worst claim first
GROUPS_OF: Final = _index(b"f")  # job
LOCAL_GROUPS: Final = _index(b"h")
BY_INVENTORY: Final = _index(b"i", 8)  # 0 for a node with no whole inventory, else its time plus 1
UNKNOWN_NODES: Final = _index(b"q")
JOB_BUDGET_QUEUE: Final = _index(b"j", 8)  # job; place in the queue
AWAITING_CATCH_UP: Final = _index(b"t")
SEEN_AS: Final = _index(b"x")  # the name by which nodes know a task
SIGHTED_ON: Final = _index(b"y")  # node
ALSO_ON: Final = _index(b"z")  # the node of a second copy

# Of the work that is due at one moment, the lower turn goes first.
EARLY_TURN: Final = b"\0"
NORMAL_TURN: Final = b"\1"


def budget_queue(job: str | None) -> bytes:
    return BUDGET_QUEUE if job is None else JOB_BUDGET_QUEUE + name(job)
