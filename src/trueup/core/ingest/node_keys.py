"""Takes in the nodes' keys, and how far the nodes topic has been relayed."""

from typing import Final

from trueup.core.engine import clock
from trueup.core.engine.cluster_context import ClusterContext
from trueup.core.engine.context import ScanKind
from trueup.core.rules.signed import BEHIND
from trueup.core.state import keys
from trueup.core.state.node_keys import Key, NodeKeys, RelayProgress
from trueup.messages.events import NodeKey
from trueup.messages.internal import Relayed
from trueup.messages.signing import key_id

# A row too large for the changelog would stop its partition.
_MAX_KEYS: Final = 16


def on_key(state: ClusterContext, event: NodeKey) -> None:
    row = state.table.named(NodeKeys, event.node) or state.table.add(NodeKeys(event.node))
    if event.revoked:
        row.keys = {name: key for name, key in row.keys.items() if event.public_key not in (None, key.public)}
    elif len(row.keys) >= _MAX_KEYS:
        state.report("key_refused", f"the node has {_MAX_KEYS} keys already", node=event.node)
    elif event.public_key is not None:
        added = state.event_time - state.progress.skew
        row.keys.setdefault(key_id(event.public_key), Key(event.public_key, added, event.by))
        state.only_row(RelayProgress())
    state.table.save(row)
    if not row.keys:
        state.table.delete(row)
        if (node := state.find_node(event.node)) is not None:
            state.enqueue_review(node)


def on_relayed(state: ClusterContext, event: Relayed) -> None:
    for node, key, session, sent in event.used:
        if (row := state.table.named(NodeKeys, node)) is not None and key in row.keys:
            row.keys[key].note_use(session, sent)
            state.table.save(row)
    relay = state.only_row(RelayProgress())
    relay.position = event.position
    relay.heard_to = max(relay.heard_to, clock.entered_at(state, event.heard_to))
    relay.behind_reported &= relay.heard_to + BEHIND <= state.log_time
    state.table.save(relay)
    state.scan(ScanKind.REVIEW, keys.SYNC_DUE, stop=keys.rising(relay.heard_to + 1))
