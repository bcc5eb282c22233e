"""What the stages store. A change that older rows cannot be read under needs a new `FORMAT_VERSION`."""

import msgspec

from trueup.core.state.attempts import Attempt, Task
from trueup.core.state.base import Row
from trueup.core.state.jobs import Group, Job, Placement, Slot, Spec
from trueup.core.state.nodes import Node, WatchedNode
from trueup.core.state.shard import Budget, ClusterCounters, Controls, GivenFinding, Progress, Scan, Totals

FORMAT_VERSION = 1

ROW_TYPES: tuple[type[Row], ...] = (
    Attempt, Task, Job, Spec, Slot, Group, Placement, Node, WatchedNode,
    Progress, Scan, Controls, Totals, ClusterCounters, Budget, GivenFinding,
)  # fmt: skip
_DECODERS = {kind.TAG[0]: msgspec.json.Decoder(kind) for kind in ROW_TYPES}

encode_row = msgspec.json.Encoder().encode


def is_row_key(key: bytes) -> bool:
    return key[0] in _DECODERS


def decode_row(key: bytes, value: bytes) -> Row:
    return _DECODERS[key[0]].decode(value)
