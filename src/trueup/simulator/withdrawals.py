"""The scheduler's latest word in the log, and the commands that it plainly withdraws."""

from collections import defaultdict
from typing import NamedTuple

from trueup.messages import Command, Intent, Job, Reset, Sync
from trueup.simulator.config import TASK_RETENTION

_NEVER = 2**62


class _Word(NamedTuple):
    event: Intent | Job
    in_reach_since: int


class Withdrawals:
    def __init__(self) -> None:
        # For each job: its definition under None, and each task's record under its name.
        self._words: defaultdict[str, dict[str | None, _Word]] = defaultdict(dict)
        self._synced_epoch = 0

    def note(self, event: Intent | Job | Sync | Reset, time: int, astray: bool) -> None:
        """A record that went astray is in no log that its own shard could read."""
        if isinstance(event, Reset):
            self._words.clear()
            self._synced_epoch = event.epoch or 0
        elif isinstance(event, Sync):
            self._synced_epoch = max(self._synced_epoch, event.epoch)
        else:
            words, subject = self._words[event.job], event.task if isinstance(event, Intent) else None
            known = words.get(subject)
            if known is None or _order(known.event) < _order(event):
                words[subject] = _Word(event, _NEVER if astray else time)

    def withdrawing(self, command: Command, by: int) -> str | None:
        """What the log has said against the command since `by` or earlier, in words."""
        words = self._words.get(command.job or "", {})
        definition = words.get(None)
        deleted = definition is not None and isinstance(definition.event, Job) and definition.event.deleted
        for event, since in words.values():
            # A sync of a higher epoch removes a record, and so does its job's deletion.
            if since > by or event.epoch < self._synced_epoch:
                continue
            if _is_finished(event) and since + TASK_RETENTION <= by:
                continue
            if isinstance(event, Job):
                if _job_withdraws(event, command):
                    return f"the definition of {event.job}"
            elif not deleted and _record_withdraws(event, command):
                return f"the record that has {event.task} attempt {event.attempt} {event.want}"
        return None


def _is_finished(event: Intent | Job) -> bool:
    return isinstance(event, Intent) and event.want == "finished"


def _order(event: Intent | Job) -> tuple[int, int]:
    return event.epoch, event.seq or 0


def _job_withdraws(job: Job, command: Command) -> bool:
    if command.action == "place":
        return job.stopped or job.deleted
    if command.action == "reap":
        return job.deleted
    return command.reason == "job_stopped" and not job.stopped


def _record_withdraws(record: Intent, command: Command) -> bool:
    wanted = record.want in ("queued", "assigned", "running") and not record.hold
    if command.action == "reap":
        return wanted
    if command.action == "place":
        return wanted and (
            record.node == command.node if command.slot is None else record.slot == command.slot
        )
    if record.task != command.task:
        return False
    is_current = record.attempt == command.attempt
    if command.action == "kill":
        for_its_record = command.reason in ("unknown_task", "not_assigned", "not_wanted")
        return for_its_record and is_current and wanted and record.want != "queued"
    return record.attempt > (command.attempt or 0) or (is_current and record.want == "finished")
