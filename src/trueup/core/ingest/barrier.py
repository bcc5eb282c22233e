"""A sync takes effect once every partition has passed on the strays that it had before it."""

from trueup.core.engine.cluster_context import ClusterContext
from trueup.core.state.base import order_of
from trueup.core.state.shard import PendingSync
from trueup.messages.events import Sync, Tick
from trueup.messages.internal import Barrier, BarrierReply, SettledSync


def on_sync(state: ClusterContext, event: Sync) -> None:
    order = order_of(event, state.event_time, event.epoch)
    if not order.is_stale(state.counters.sync):
        state.counters.sync = order
        _request(state, event.epoch)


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
        state.broadcast(SettledSync(epoch=sync.epoch, live=sync.live, unknown=sync.unknown), sync.time)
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
