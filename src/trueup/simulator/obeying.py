"""The scheduler carries out a command, after the checks that the contract asks of a receiver and no others."""

from trueup.messages import Command
from trueup.simulator.scheduler import Scheduler
from trueup.simulator.truth import AttemptId, TaskRecord


def obey(scheduler: Scheduler, command: Command) -> bool:
    """False is a refusal."""
    job = command.job
    if job is None or job not in scheduler.database.jobs:
        return False
    if command.action == "reap":
        return _reap(scheduler, job, command)
    if command.action == "place":
        return _place(scheduler, job, command)
    attempt = AttemptId(job, command.task or "", command.attempt or 0)
    if command.action == "adopt":
        return _adopt(scheduler, attempt, command)
    record = scheduler.database.record_of(attempt)
    if record is None:
        return False
    if command.action == "requeue":
        return _requeue(scheduler, record, command)
    scheduler.world.checker.judge(command)
    record.want, record.outcome = "finished", record.outcome or command.outcome
    scheduler.save(record)
    return True


def _place(scheduler: Scheduler, job: str, command: Command) -> bool:
    if not _is_free(scheduler, _rivals(scheduler, job, command), command):
        return False
    attempt = AttemptId(job, scheduler.world.new_name(job), 0)
    scheduler.save(TaskRecord(attempt, node=command.node, slot=command.slot))
    return True


def _adopt(scheduler: Scheduler, attempt: AttemptId, command: Command) -> bool:
    known = scheduler.database.tasks.get(attempt.task)
    if known is not None and (known.id.attempt >= attempt.attempt or known.want != "finished"):
        return False
    if not _is_free(scheduler, _rivals(scheduler, attempt.job, command), command):
        return False
    if (process := scheduler.world.truth.processes.get(attempt)) is not None:
        process.slot = command.slot
    # A task from after the backup may have had later attempts too.
    scheduler.save(TaskRecord(attempt, "running", node=command.node, slot=command.slot, restored=True))
    return True


def _requeue(scheduler: Scheduler, record: TaskRecord, command: Command) -> bool:
    rivals = [] if command.slot is None else _rivals(scheduler, record.id.job, command)
    if record.want in ("stopping", "finished") or _any_newer(scheduler, [record, *rivals], command):
        return False
    scheduler.world.checker.judge(command)
    scheduler.run_again(record, command.slot)
    return True


def _reap(scheduler: Scheduler, job: str, command: Command) -> bool:
    records = scheduler.database.tasks_of(job)
    if any(record.want != "finished" for record in records) or _any_newer(scheduler, records, command):
        return False
    scheduler.delete_job(job)
    return True


def _rivals(scheduler: Scheduler, job: str, command: Command) -> list[TaskRecord]:
    """The records in the command's slot or, for a group, on its node."""
    records = scheduler.database.tasks_of(job)
    if command.slot is None:
        return [record for record in records if record.node == command.node]
    return [record for record in records if record.slot == command.slot]


def _is_free(scheduler: Scheduler, records: list[TaskRecord], command: Command) -> bool:
    return not any(record.wanted for record in records) and not _any_newer(scheduler, records, command)


def _any_newer(scheduler: Scheduler, records: list[TaskRecord], command: Command) -> bool:
    """By the true time, since the broker's may have stepped in between."""
    published = scheduler.world.checker.published_at(command)
    return any(record.logged is None or record.logged > published for record in records)
