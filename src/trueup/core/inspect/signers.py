"""The nodes' keys as they are stored, for the worker that checks signatures and for `trueup keys`."""

from typing import cast

from trueup.core.state.codec import decode_row
from trueup.core.state.keys import name
from trueup.core.state.node_keys import NodeKeys, RelayProgress

RELAY_KEY = RelayProgress.TAG


def keys_row(node: str) -> bytes:
    return NodeKeys.TAG + name(node)


def read_keys(key: bytes, value: bytes | None) -> NodeKeys | None:
    """None for a deleted row, or one of another kind."""
    return cast(NodeKeys, decode_row(key, value)) if value and key[:1] == NodeKeys.TAG else None


def read_relay(value: bytes | None) -> RelayProgress | None:
    return cast(RelayProgress, decode_row(RELAY_KEY, value)) if value else None
