"""The stated limits under which trueup may end healthy work. Such commands are counted, and break no promise."""

from trueup.messages import Command, Intent
from trueup.simulator import config
from trueup.simulator.clock import Clock
from trueup.simulator.truth import AttemptId, Process, Truth

# A smaller jump leaves a message time enough to arrive within `grace`.
_HARMLESS_JUMP = config.GRACE - config.MAX_DELAY
# For how long a scheduler's sync keeps a higher epoch in doubt.
_CONTESTS_FOR = 4 * config.GRACE
_PROGRESS = {"queued": 0, "assigned": 1, "running": 2}
_FOR_EVER = 2**62


class Limits:
    """Each limit is given with the last time at which it applied."""

    def __init__(self, truth: Truth, clock: Clock) -> None:
        self._truth, self._clock = truth, clock
        self._overtaken: dict[AttemptId, int] = {}
        self._dead_early: dict[str, tuple[int, int | None]] = {}
        self._usurped_from: int | None = None
        self._usurped_until = 0
        self._unlogged_until: dict[AttemptId, int] = {}
        self._retry_hidden_until: dict[AttemptId, int] = {}
        self._latest_order: dict[AttemptId, tuple[int, int]] = {}
        self._latest_at_home: dict[AttemptId, Intent] = {}

    def applying(self, command: Command, process: Process) -> dict[str, int]:
        now, early = self._clock.now, self._overtaken.get(process.id, 0)
        if command.reason in ("lost", "surplus") and process.node in self._dead_early:
            since, until = self._dead_early[process.node]
            early = max(early, (until or now) if since <= (until or now) else 0)
        usurped = 0
        if command.reason == "unknown_task":
            usurped = max(self._last_usurped(), self._unlogged_until.get(process.id, 0))
        hidden = (
            self._retry_hidden_until.get(process.id, 0)
            if command.reason in ("zombie", "exited", "surplus")
            else 0
        )
        record = self._truth.database.record_of(process.id)
        forgot_move = record is not None and record.restored and record.node not in (None, process.node)
        return {
            "restore_undid_a_move": now if forgot_move and command.reason in ("lost", "surplus") else 0,
            "clock_jumped_ahead": early,
            "only_the_second_scheduler_spoke": usurped,
            "retry_not_in_the_log": hidden,
        }

    def retried(self, attempt: AttemptId) -> None:
        self._retry_hidden_until[attempt] = _FOR_EVER

    def intent_logged(self, intent: Intent, at_home: bool) -> None:
        """A retry under the same attempt looks like a zombie, until its partition shows the record going back."""
        attempt, order = AttemptId(intent.job, intent.task, intent.attempt), (intent.epoch, intent.seq or 0)
        if order <= self._latest_order.get(attempt, (0, 0)):
            return
        self._latest_order[attempt] = order
        if at_home:
            earlier, self._latest_at_home[attempt] = self._latest_at_home.get(attempt, intent), intent
            went_back = _PROGRESS.get(intent.want, 2) < _PROGRESS.get(earlier.want, 0)
            if went_back and earlier.epoch == intent.epoch and attempt in self._retry_hidden_until:
                self._retry_hidden_until[attempt] = min(self._retry_hidden_until[attempt], self._clock.now)

    def clock_jumps(self, ahead: int, heard: dict[str, int]) -> None:
        """To trueup, whatever was on its way has taken that much longer, and every node was silent for as long."""
        now = self._clock.now
        for node, time in heard.items():
            due = time + config.HEARTBEAT_TIMEOUT + config.LOST_AFTER - ahead
            # If it fell silent with the others, `mass_silence` must spare it for `lost_after`.
            if now - time < config.LOST_AFTER:
                due = max(due, now + min(config.LOST_AFTER, config.LOST_AFTER + time - now + config.PULSE))
            self._dead_early[node] = max(due, now), None
        if self._usurped_from is not None:
            self._usurped_from = min(self._usurped_from, max(now, self._usurped_from - ahead))
        if ahead > _HARMLESS_JUMP:
            for record in self._truth.database.tasks.values():
                process = self._truth.processes.get(record.id)
                is_new = record.logged is None or now - record.logged < config.GRACE
                if record.wanted and (is_new or process is None or not process.running):
                    self._overtaken[record.id] = now

    def heartbeat_logged(self, node: str) -> None:
        if node in self._dead_early and self._dead_early[node][1] is None:
            self._dead_early[node] = self._dead_early[node][0], self._clock.now

    def sync_logged(self, is_own: bool) -> None:
        """A higher epoch that speaks alone cannot be told from a scheduler that was restored."""
        if not is_own:
            if self._usurped_from is None:
                self._usurped_from = self._clock.now + config.GRACE
                # A task whose record was still to come is in doubt already.
                unlogged = self._truth.processes.keys() - self._latest_order.keys()
                self._unlogged_until |= dict.fromkeys(unlogged, _FOR_EVER)
            return
        for attempt, until in self._unlogged_until.items():
            self._unlogged_until[attempt] = min(until, self._clock.now)
        if self._usurped_from is not None:
            self._usurped_until = self._last_usurped()
            self._usurped_from = self._clock.now + _CONTESTS_FOR

    def reset_logged(self) -> None:
        self._usurped_until, self._usurped_from = self._last_usurped(), None

    def _last_usurped(self) -> int:
        now = self._clock.now
        return now if self._usurped_from is not None and self._usurped_from <= now else self._usurped_until
