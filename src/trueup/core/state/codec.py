"""The stored form of rows, in every released format. Any change to it needs a new `FORMAT_VERSION`."""

from typing import Final

import msgspec

from trueup.core.state.attempts import Attempt, Task
from trueup.core.state.base import Row
from trueup.core.state.encoding import decoder_of
from trueup.core.state.jobs import Group, Job, Placement, Slot, Spec
from trueup.core.state.node_keys import NodeKeys, RelayProgress
from trueup.core.state.nodes import Node, WatchedNode
from trueup.core.state.shard import (
    Budget,
    ClusterCounters,
    Controls,
    Gates,
    GivenFinding,
    Progress,
    Scan,
    Sweep,
    Totals,
)
from trueup.core.state.store import StoreError
from trueup.core.state.witnesses import Coverage, Owners, Seen, Sighting, Watch, Witness

# Format 2 only adds rows, and fields that are not stored at their defaults, so one decoder reads both.
FORMAT_VERSION: Final = 2
READABLE_FORMATS: Final = (1, 2)
# Raise it when a stored row would have other index entries. Each store then rebuilds its indexes.
INDEX_VERSION: Final = 1

ROW_TYPES: Final[tuple[type[Row], ...]] = (
    Attempt, Task, Job, Spec, Slot, Group, Placement, Node, WatchedNode,
    Progress, Scan, Sweep, Controls, Totals, ClusterCounters, Budget, GivenFinding, Gates,
    NodeKeys, RelayProgress, Coverage, Witness, Seen, Owners, Watch, Sighting,
)  # fmt: skip
_DECODERS: Final = {kind.TAG[0]: decoder_of(kind) for kind in ROW_TYPES}


def is_row_key(key: bytes) -> bool:
    return key[0] in _DECODERS


def decode_row(key: bytes, value: bytes) -> Row:
    try:
        return _DECODERS[key[0]](value)
    except msgspec.DecodeError as error:
        raise StoreError(f"the row {key!r} cannot be read: {error}") from None
