"""What a sync sets going in one partition."""

from trueup.core.engine.context import ScanKind
from trueup.core.engine.job_context import JobContext
from trueup.core.rules import evidence, holds
from trueup.core.state import keys
from trueup.core.state.jobs import Group, Job
from trueup.core.state.keys import rising
from trueup.messages.internal import Barrier, BarrierReply, SettledSync


def answer_barrier(state: JobContext, event: Barrier) -> None:
    reply = BarrierReply(barrier=event.barrier, live=state.totals.live, unknown=state.totals.unknown)
    state.forward("cluster", 0, reply)


def apply_sync(state: JobContext, event: SettledSync) -> None:
    """The scans run from the last to the first: old records go, work is found lost, and then doubts are confirmed."""
    totals, time = state.totals, state.event_time
    state.progress.sync_time, state.progress.sync_epoch = time, event.epoch
    totals.synced_at, totals.cluster_live, totals.cluster_unknown = time, event.live, event.unknown
    state.scan(ScanKind.SYNC, keys.SYNC_DUE, stop=rising(time + 1))
    _lose_nodeless(state, time)
    check_mass_unknown(state)
    is_new_epoch = event.epoch is not None and event.epoch > totals.epoch
    if state.rules.guarded_epochs and (is_new_epoch or event.contested != totals.contested):
        totals.contested = event.contested
        state.scan(ScanKind.REVIEW, keys.OPEN_COMMANDS)
    if event.epoch is not None and is_new_epoch:
        totals.epoch = event.epoch
        if totals.reset_epoch is not None and totals.epoch > totals.reset_epoch:
            totals.reset_epoch = None
        state.scan(ScanKind.EXPIRE, Group.TAG)
        state.scan(ScanKind.EXPIRE, Job.TAG)
    state.table.save(totals)


def check_mass_unknown(state: JobContext) -> None:
    totals = state.totals
    if holds.is_mass_unknown(totals, state.settings) != totals.mass_unknown:
        totals.mass_unknown = not totals.mass_unknown
        state.scan(ScanKind.REVIEW, keys.OPEN_COMMANDS)
    state.table.save(totals)


def _lose_nodeless(state: JobContext, sync_time: int) -> None:
    oldest = state.table.first(keys.BY_INVENTORY)
    searched_at = sync_time if oldest is None else int.from_bytes(oldest[:8]) - 1
    for at_most_one in (False, True):
        if evidence.was_searched_everywhere(state.totals, at_most_one):
            state.scan(ScanKind.LOSE, keys.NODELESS + bytes([at_most_one]), stop=rising(searched_at + 1))
