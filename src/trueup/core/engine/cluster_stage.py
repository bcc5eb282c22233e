"""The cluster stage: processes the cluster topic."""

from typing import Final

from trueup.core.engine import approvals, clock, commands, reviews
from trueup.core.engine.cluster_context import ClusterContext
from trueup.core.engine.context import ScanKind
from trueup.core.engine.records import Health, Layout
from trueup.core.engine.stage import Stage
from trueup.core.ingest import barrier, heartbeats, node_keys, witnesses
from trueup.core.rules import epochs
from trueup.core.state import keys
from trueup.core.state.base import EventOrder, Subject, order_of
from trueup.core.state.nodes import WatchedNode
from trueup.core.state.shard import GivenFinding, Scan
from trueup.core.state.table import Table
from trueup.core.state.witnesses import Seen, Witness
from trueup.messages import (
    Ack,
    Approval,
    Enforce,
    Group,
    Heartbeat,
    Inventory,
    Node,
    Pause,
    Policy,
    Reset,
    Start,
    Sync,
    Tick,
)
from trueup.messages.common import Common, in_full
from trueup.messages.events import NodeKey
from trueup.messages.internal import (
    AnyEvent,
    BarrierReply,
    DamagedGroup,
    NodeNote,
    NodeReleased,
    Origin,
    Relayed,
)

# Pauses and levels pile up in single rows, and a row too large for the changelog would stop its partition.
_MAX_PAUSE_BYTES: Final = 2 << 20
_MAX_PAUSE_ORDERS: Final = 1000


def _is_too_large(rules: tuple[object, ...]) -> bool:
    # Version 1 measured a pause without its times.
    return (
        sum(len(ascii(rule).replace(", begins=None, ends=None)", ")")) for rule in rules) > _MAX_PAUSE_BYTES
    )


class ClusterStage(Stage):
    def __init__(self, table: Table, layout: Layout) -> None:
        self.state = ClusterContext(table, layout)
        super().__init__(self.state)

    def health(self) -> Health:
        progress = self.state.progress
        return Health(
            progress.rules, dict(progress.stale), 0, epochs.contest(self.state), self.is_gated, progress.skew
        )

    def _review_all(self) -> None:
        self.state.scan(ScanKind.REVIEW, GivenFinding.TAG)
        self.state.scan(ScanKind.REVIEW, WatchedNode.TAG)
        self.state.scan(ScanKind.REVIEW, Witness.TAG)

    def _receive(self, event: AnyEvent | Common, origin: Origin | None) -> None:
        state, event = self.state, in_full(event)
        if origin is None and (signature := event.__dict__.get("signed_with")):
            # It may have waited long in the nodes topic, and must not speak for the present.
            state.progress.event_time = clock.entered_at(state, signature.entered)
        if not isinstance(event, Start) and self._pass_on(event):
            return
        if witnesses.receive(state, event, origin):
            return
        match event:
            case Heartbeat():
                heartbeats.on_heartbeat(state, event)
            case Inventory():
                heartbeats.on_inventory(state, event)
            case Node(signed_with=None):
                heartbeats.on_node(state, event)
            case Node():
                heartbeats.on_goodbye(state, event)
            case Relayed():
                node_keys.on_relayed(state, event)
            case NodeKey():
                node_keys.on_key(state, event)
            case NodeReleased() if origin:
                heartbeats.on_released(state, event, origin.partition)
            case Tick():
                barrier.on_tick(state, event)
            case Sync():
                witnesses.on_sync(state, event)
                barrier.on_sync(state, event)
            case BarrierReply() if origin:
                barrier.on_reply(state, event, origin.partition)
            case NodeNote() if origin:
                heartbeats.on_note(state, event, origin.partition)
            case Reset():
                barrier.on_reset(state, event)
            case Group() | DamagedGroup():
                state.broadcast(event)
            case Policy():
                self._on_policy(event)
            case Pause():
                self._on_pause(event)
            case Enforce():
                self._on_enforce(event)
            case Approval():
                approvals.apply_approval(state, event)
            case Ack():
                commands.answer(state, event)
            case Start():
                state.scan(ScanKind.RESTART, keys.OPEN_COMMANDS)

    def _visit(self, scan: Scan, row: Subject) -> None:
        if scan.visit == ScanKind.RESTART:
            commands.restart_expired(self.state, row)
        elif isinstance(row, Seen):
            witnesses.visit(self.state, scan.visit, row)
        else:
            self.state.enqueue_review(row)

    def _review(self, row: Subject) -> None:
        if isinstance(row, WatchedNode):
            heartbeats.review_node(self.state, row)
        elif isinstance(row, Witness):
            witnesses.review_witness(self.state, row)
        elif isinstance(row, GivenFinding):
            reviews.review_given_finding(self.state, row)

    def _on_policy(self, event: Policy) -> None:
        state, order = self.state, order_of(event, self.state.event_time)
        if state.drops_as_stale("policy", order, state.counters.policy):
            return
        state.counters.policy = order
        state.table.save(state.counters)
        state.report_ignored(event)
        affected = state.set_policy(event)
        # Even if it changes nothing here: another worker may have begun a partition under another policy.
        if affected or state.rules.levels:
            state.broadcast(event)
        if affected - {"commands"}:
            heartbeats.check_mass_silence(state)
            self._review_all()
        elif affected:
            state.scan(ScanKind.REVIEW, keys.OPEN_COMMANDS)

    def _on_pause(self, event: Pause) -> None:
        state, order = self.state, order_of(event, self.state.event_time)
        if state.drops_as_stale("pause", order, state.counters.pauses.get(event.jobs)):
            return
        is_timed = event.begins is not None or event.lasts is not None
        if (event.jobs != "*" or is_timed) and _is_too_large(state.controls.pauses):
            event = Pause(paused=True, by="trueup", why="there were too many pauses to keep apart")
        state.set_pause(event)
        self._spread(event, order, state.counters.pauses)

    def _on_enforce(self, event: Enforce) -> None:
        state, order = self.state, order_of(event, self.state.event_time)
        if state.drops_as_stale("enforce", order, state.counters.levels.get(event.jobs)):
            return
        if event.jobs != "*" and _is_too_large(state.controls.levels):
            event = Enforce(level="shadow", by="trueup", why="there were too many levels to keep apart")
        state.set_level(event)
        self._spread(event, order, state.counters.levels)

    def _spread(self, event: Pause | Enforce, order: EventOrder, orders: dict[str, EventOrder]) -> None:
        state = self.state
        if event.jobs == "*" or len(orders) >= _MAX_PAUSE_ORDERS:
            orders.clear()
        orders[event.jobs] = order
        state.table.save(state.counters)
        state.broadcast(event)
        state.scan(ScanKind.REVIEW, keys.OPEN_COMMANDS)
