"""A sync takes effect once every partition has passed on the misplaced records that it had before it."""

from trueup.core.engine.cluster_context import ClusterContext
from trueup.core.rules import epochs
from trueup.core.state.base import order_of
from trueup.core.state.shard import PendingSync
from trueup.messages.events import Reset, Sync, Tick
from trueup.messages.internal import Barrier, BarrierReply, SettledSync


def on_sync(state: ClusterContext, event: Sync) -> None:
    order = order_of(event, state.event_time, event.epoch)
    counters = state.counters
    if not state.drops_as_stale("sync", order, counters.sync):
        counters.sync = order
        if counters.reset is not None and event.epoch > counters.reset[0]:
            # This may be the sender of the forgotten epoch, and its doubts are confirmed already.
            if event.epoch >= counters.reset[1]:
                counters.rival = counters.reset[0], state.event_time
            counters.reset = None
        _request(state, event.epoch)
    elif state.rules.guarded_epochs and counters.sync is not None and event.epoch < counters.sync.epoch:
        counters.rival = event.epoch, state.event_time
        state.table.save(counters)


def on_reset(state: ClusterContext, event: Reset) -> None:
    """Syncs that are on their way may be of the epoch that is being forgotten."""
    counters = state.counters
    forgotten = max(counters.sync.epoch if counters.sync else 0, counters.reset[1] if counters.reset else 0)
    if event.epoch is not None and forgotten > event.epoch:
        counters.reset = event.epoch, forgotten
    counters.sync = counters.rival = counters.waiting = counters.in_flight = None
    state.table.save(counters)
    state.broadcast(event)


def on_tick(state: ClusterContext, event: Tick) -> None:
    state.broadcast(event)
    if not state.settings.require_sync:
        _request(state, None)


def on_reply(state: ClusterContext, event: BarrierReply, partition: int) -> None:
    counters, sync = state.counters, state.counters.in_flight
    if sync is None or event.barrier != sync.barrier or partition in sync.answered:
        return
    sync.answered += (partition,)
    sync.live += event.live
    sync.unknown += event.unknown
    state.table.save(counters)
    if len(sync.answered) == state.layout.partitions:
        settled = SettledSync(
            epoch=sync.epoch, live=sync.live, unknown=sync.unknown, contested=epochs.contest(state)
        )
        state.broadcast(settled, sync.time)
        counters.in_flight = None
        _launch(state)


def _request(state: ClusterContext, epoch: int | None) -> None:
    counters = state.counters
    earlier = counters.waiting or PendingSync(state.event_time, epoch)
    counters.waiting = PendingSync(
        max(earlier.time, state.event_time), earlier.epoch if epoch is None else epoch
    )
    state.table.save(counters)
    _launch(state)


def _launch(state: ClusterContext) -> None:
    counters, sync = state.counters, state.counters.waiting
    if counters.in_flight is None and sync is not None:
        counters.in_flight, counters.waiting = sync, None
        sync.barrier = state.next_serial()
        state.broadcast(Barrier(barrier=sync.barrier), sync.time)
