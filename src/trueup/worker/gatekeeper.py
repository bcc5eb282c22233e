"""Decide whether a batch's commands may be published, and close the gates that hold them if not."""

import asyncio
import logging
import math
import time

from trueup.core.inspect import ControlsView
from trueup.log.shards import CLUSTER, Shard
from trueup.messages.controls import Control
from trueup.messages.times import to_millis
from trueup.worker.group_offsets import GroupOffsets
from trueup.worker.lookout import Lookout, Subscription
from trueup.worker.meters import ShardMeter
from trueup.worker.processor import Processed, Processor, View

log = logging.getLogger(__name__)

# A shard is behind if the record that calls for a command is older than this.
_BEHIND_SECONDS = 2.0
# Or if its last word from the cluster stage is. That stage speaks once a second.
_CLUSTER_BEHIND_SECONDS = 4.0
# How old the last look for a pause may be when a commit begins, and when it ends. The promise is one second.
_BEGIN_SECONDS = 0.3
_END_SECONDS = 0.6


class Withheld(Exception):
    """The batch must not count. It is to be processed again, behind the gates."""


class Gatekeeper:
    """Only a batch with commands is ever withheld, so ordinary flow meets no gate."""

    def __init__(
        self,
        shard: Shard,
        processor: Processor,
        lookout: Lookout,
        subscription: Subscription,
        offsets: GroupOffsets,
        meter: ShardMeter,
    ) -> None:
        self._shard = shard
        self._processor = processor
        self._lookout = lookout
        self._subscription = subscription
        self._offsets = offsets
        self._meter = meter
        self._has_gates = subscription.next_offset is not None
        self._checked_at = time.monotonic()
        self._cleared_at = -math.inf
        self._controls_known = processor.controls_seen
        self._missed_pause: int | None = None

        # An earlier owner's gate says nothing of what has been written since. And under version 1, only a shard
        # that has had a gate can be given one in the middle of a record.
        self._is_behind = self._has_gates and (processor.is_gated or processor.rules == 1)
        self._gate_offset: int | None = None
        self._closed_at = 0.0
        self._cluster_passed = 0
        self._last_wait = math.inf
        self._longest_absence = _BEHIND_SECONDS
        self._was_away = self._is_releasing = False

    def may_withhold(self, view: View | None) -> bool:
        """A guess, so that little is processed in vain. `check` decides."""
        if view is None or not self._has_gates:
            return False
        return not self._is_releasing if view.offset == self._gate_offset else not self._is_recent(view)

    async def check(self, batch: Processed, fetched_at: float) -> None:
        """Before anything of the batch is sent. Raises Withheld."""
        view = batch.view if self._has_gates else None
        if view or batch.outbox.settles_a_sync:
            since = max(fetched_at, time.monotonic() - _BEGIN_SECONDS)
            await self._lookout.look_since(self._shard, since)
        now = time.monotonic()
        self._was_away |= now - self._checked_at > self._longest_absence
        self._checked_at, self._cleared_at = now, self._subscription.looked_at
        if view is None:
            return
        if batch.can_gate:
            self._is_behind = self._is_stale(view)
            missed = self._processor.missed_pause(batch, self._lookout.broker_time())
            self._missed_pause = missed or self._missed_pause
            if self._is_behind or missed or self._new_controls():
                raise Withheld
        elif self._is_stopped():
            raise Withheld

    async def check_again(self, batch: Processed) -> None:
        """Just before the commit, since sending can take any time. Raises Withheld."""
        if batch.view and time.monotonic() - self._cleared_at > _END_SECONDS:
            await self.check(batch, -math.inf)

    async def close_gates(self) -> None:
        """On a processor that holds nothing uncommitted."""
        processor = self._processor
        self._controls_known = processor.controls_seen
        if not processor.can_gate:
            await self._wait_while_stopped()
            return
        if self._is_behind:
            self._closed_at, self._cluster_passed = time.monotonic(), self._lookout.cluster_end
            if self._shard != CLUSTER:
                # What the cluster stage has yet to forward must come before the gate.
                await self._offsets.await_cluster_stage(self._note_waiting)
            self._checked_at, self._was_away, self._is_releasing = time.monotonic(), False, False
        for offset, control in self._new_controls():
            processor.close_gate(control, offset)
            self._controls_known = offset
        if self._missed_pause is not None:
            processor.begin_pauses(self._missed_pause)
        if self._is_behind:
            processor.close_gate()

    @property
    def must_close(self) -> bool:
        return self._is_behind and self._processor.can_gate

    def on_commit(self, last_gate: int | None) -> None:
        if self._is_behind and last_gate is not None:
            self._gate_offset, self._is_behind = last_gate, False
        self._missed_pause = None
        self._controls_known = max(self._controls_known, self._processor.controls_seen)
        self._subscription.controls = self._new_controls()

    def with_new_controls(self, controls: ControlsView) -> ControlsView:
        for _, control in self._new_controls():
            controls = controls.after(control, to_millis(control.time) if control.time else 0)
        return controls

    def _new_controls(self) -> list[tuple[int, Control]]:
        return [each for each in self._subscription.controls if each[0] > self._controls_known]

    def _is_stale(self, view: View) -> bool:
        if view.offset != self._gate_offset:
            self._last_wait, self._longest_absence = math.inf, _BEHIND_SECONDS
            return not self._is_recent(view)
        # The shard has reached its gate, and sends what it held. No case below can repeat for ever.
        if self._was_away:
            self._last_wait = math.inf
            self._longest_absence *= 2
            return True
        waited = time.monotonic() - self._closed_at
        if not self._is_releasing and _BEHIND_SECONDS < waited < self._last_wait / 2:
            # It is gaining on the log, so one more round gives a fresher view. Under overload it is not, and sends.
            self._last_wait = waited
            return True
        self._is_releasing = True
        return False

    def _is_recent(self, view: View) -> bool:
        is_recent, heard = self._lookout.is_recent, max(view.cluster_offset, self._cluster_passed)
        return is_recent(self._shard, view.offset, _BEHIND_SECONDS) and (
            self._shard == CLUSTER or is_recent(CLUSTER, heard, _CLUSTER_BEHIND_SECONDS)
        )

    def _is_stopped(self) -> bool:
        """Whether a new pause, level or shadow still stands, whichever jobs it covers."""
        new = self.with_new_controls(ControlsView({}))
        is_lowered = any(rule.level != "all" for rule in new.levels)
        return bool(new.policy.get("shadow") or is_lowered or new.pauses_at(self._lookout.broker_time()))

    async def _wait_while_stopped(self) -> None:
        """No gate fits into a record that an earlier release began, so the whole shard must stand still."""
        log.warning("%s: standing still until the pause or shadow is lifted", self._shard)
        while self._is_stopped():
            self._note_waiting()
            await asyncio.sleep(_BEGIN_SECONDS)

    def _note_waiting(self) -> None:
        """It is not stuck, and a restart would not help."""
        self._meter.moved_at = time.monotonic()
