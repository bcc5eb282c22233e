"""The mistakes of schedulers and operators. Like the other faults, each is a generator that yields its waits."""

from collections.abc import Callable, Iterator
from typing import Any

import orjson

from trueup.messages import Heartbeat, Intent, Job, Pause, Policy, Reset, Sync
from trueup.simulator import config
from trueup.simulator.config import PULSE, SECOND
from trueup.simulator.executor import Order
from trueup.simulator.journal import Garbled, Journal
from trueup.simulator.owner import Owner
from trueup.simulator.scheduler import Scheduler
from trueup.simulator.truth import AttemptId, JobRecord, TaskRecord

Fault = Iterator[int]

_WILD_EPOCH = 1000
_SHADOWS: tuple[dict[str, Any], ...] = (
    {"shadow": True},
    {"jobs": {"web": {"shadow": True}}},
    {"shadow_reasons": ["not_wanted", "job_stopped"]},
)


class Mishaps:
    """One that finds nothing to happen to ends without yielding."""

    def __init__(
        self, scheduler: Scheduler, journal: Journal, owners: list[Owner], stall: Callable[[Owner, int], None]
    ) -> None:
        self._scheduler, self._journal, self._owners, self._stall = scheduler, journal, owners, stall
        self._world, self._random = scheduler.world, scheduler.world.random
        self._epoch_is_wild = False
        self.kinds: dict[str, Callable[[int], Fault]] = {
            "pause_with_backlog": self._pause,
            "shadow_with_backlog": self._shadow,
            "backlog_withdraws_kills": self._withdraw,
            "misshapen_policy": self._misshape_policy,
            "wild_epoch": lambda lasts: self._until_reset(self._send_wild_record(lasts)),
            "second_scheduler": lambda lasts: self._until_reset(self._sync_as_another(lasts)),
            "job_of_old_epoch": self._send_old_job,
            "unreadable_job": self._garble_job,
            "unreadable_group": self._garble_group,
            "retry_under_same_attempt": self._retry,
            "record_moves": self._move,
            "idle_nodes_leave": self._leave,
            "early_inventory": self._list_early,
            "kill_refused": self._refuse_kill,
        }

    def _pause(self, lasts: int) -> Fault:
        jobs = self._random.choice(("*", "*", "web", "[dw]*"))
        yield from self._stop(Pause(paused=True, jobs=jobs), Pause(paused=False, jobs=jobs), lasts)

    def _shadow(self, lasts: int) -> Fault:
        yield from self._stop(_policy(self._random.choice(_SHADOWS)), _policy({}), lasts)

    def _stop(self, control: Pause | Policy, lifting: Pause | Policy, lasts: int) -> Fault:
        """The control comes just before the events that call for kills, or just after, or deep in a backlog."""
        backlog = self._random.choice((SECOND, lasts // 3))
        for owner in self._random.sample(self._owners, self._random.randint(1, len(self._owners))):
            self._stall(owner, backlog + self._world.seconds(0.5, 2))
        yield backlog
        if control_first := self._world.chance(0.5):
            self._journal.send(control)
        if (record := self._running()) is not None:
            record.want = "stopping"
            self._scheduler.save(record)
        yield self._world.seconds(0, 0.2)
        if not control_first:
            self._journal.send(control)
        yield lasts
        self._journal.send(lifting)

    def _withdraw(self, lasts: int) -> Fault:
        """The scheduler changes its mind, and changes it back before trueup has read the first change."""
        scheduler = self._scheduler
        if (record := self._running()) is None:
            return
        for owner in self._owners:
            self._stall(owner, lasts + 2 * PULSE)
        yield 2 * SECOND
        job = scheduler.database.jobs.get(record.id.job)
        whole_job = self._world.chance(0.5)
        for stopped in (True, False):
            yield from self._await_scheduler()
            if whole_job and job is not None and scheduler.database.jobs.get(job.name) is job:
                job.stopped = stopped
                scheduler.save_job(job)
            elif not whole_job and self._is_current(record) and record.want == "running":
                record.hold = stopped
                if not stopped and job is not None and job.on_role and self._is_replaced(record):
                    record.want = "finished"
                scheduler.save(record)
            yield lasts // 2

    def _misshape_policy(self, lasts: int) -> Fault:
        self._journal.send(_policy({"shadow": True}))
        yield lasts // 2
        self._journal.send(
            Garbled("cluster", "policy", orjson.dumps({"type": "policy", "spec": {"shadow": True}}))
        )
        yield lasts // 2
        self._journal.send(_policy({}))

    def _until_reset(self, fault: Fault) -> Fault:
        """The operator resets the epoch, and then has the scheduler send everything again."""
        if self._epoch_is_wild:
            return
        self._epoch_is_wild = True
        yield from fault
        self._journal.send(Reset(epoch=self._scheduler.epoch))
        # `trueup reset` ends once every shard has taken it.
        for _ in range(2):
            yield SECOND
            while any(owner.lag > SECOND // 2 for owner in self._owners):
                yield SECOND
        yield self._world.seconds(0, 20)
        yield from self._await_scheduler()
        self._scheduler.announce()
        self._epoch_is_wild = False

    def _send_wild_record(self, lasts: int) -> Fault:
        wild: list[Sync | Job | Intent] = [Sync(epoch=_WILD_EPOCH)]
        if (record := self._running()) is not None:
            wild += [
                Job(job=record.id.job, stopped=True, epoch=_WILD_EPOCH),
                Intent(**record.id._asdict(), want="finished", epoch=_WILD_EPOCH),
            ]
        self._journal.send(event := self._random.choice(wild))
        if isinstance(event, Intent):
            self._world.truth.muddled |= {
                AttemptId(event.job, event.task, n) for n in range(event.attempt + 1)
            }
        yield lasts

    def _sync_as_another(self, lasts: int) -> Fault:
        """It knows none of the tasks."""
        for _ in range(1 + lasts // PULSE):
            if self._world.faults_active:
                self._journal.send(Sync(epoch=_WILD_EPOCH))
                yield PULSE

    def _send_old_job(self, lasts: int) -> Fault:
        """A deposed scheduler stops or deletes a job whose tasks its successor runs with no definition."""
        scheduler = self._scheduler
        if scheduler.down:
            return
        job = JobRecord(self._world.new_name("tool"), declared=False)
        scheduler.save_job(job)
        scheduler.save(TaskRecord(AttemptId(job.name, self._world.new_name("tool"), 0)))
        epoch, stopped = scheduler.epoch - 1, self._world.chance(0.5)
        yield lasts // 3
        self._journal.send(Job(job=job.name, stopped=stopped, deleted=not stopped, epoch=epoch))

    def _garble_job(self, lasts: int) -> Fault:
        """The scheduler raises a count and starts the new task itself."""
        job = self._scheduler.database.jobs.get("web")
        if job is not None and job.count is not None and not self._scheduler.down:
            job.count += 1
            yield from self._garble(
                "job", job, [TaskRecord(self._new_attempt(job), slot=job.count - 1)], lasts
            )

    def _garble_group(self, lasts: int) -> Fault:
        """The scheduler gives a group other nodes, and starts its tasks there itself."""
        job = self._scheduler.database.jobs["proxy"]
        if not self._scheduler.down:
            job.on_role = "core" if job.on_role == "edge" else "edge"
            taken = {record.node for record in self._scheduler.database.tasks_of(job.name) if record.wanted}
            machines = self._world.truth.machines.values()
            nodes = [each.name for each in machines if each.role == job.on_role and each.name not in taken]
            records = [TaskRecord(self._new_attempt(job), node=node) for node in nodes]
            yield from self._garble("group", job, records, lasts)

    def _garble(self, kind: str, job: JobRecord, records: list[TaskRecord], lasts: int) -> Fault:
        scheduler = self._scheduler
        scheduler.garbling[kind, job.name] += 1
        scheduler.save_job(job)
        for record in records:
            scheduler.save(record)
        yield lasts
        scheduler.garbling[kind, job.name] -= 1
        yield from self._await_scheduler()
        if job.name in scheduler.database.jobs:
            scheduler.save_job(scheduler.database.jobs[job.name])

    def _retry(self, lasts: int) -> Fault:
        # With at_most_one, a scheduler that does this can itself run a slot twice.
        if (record := self._running(lambda job: not job.at_most_one)) is None:
            return
        self._scheduler.executors[record.node or ""].end(record.id, "failed")
        yield self._world.seconds(0.1, 3)
        if self._is_current(record) and record.want == "running" and not self._scheduler.down:
            self._world.truth.muddled.add(record.id)
            self._world.checker.retried(record.id)
            record.want = "queued"
            if not self._scheduler.database.jobs[record.id.job].on_role:
                record.node = None
            self._scheduler.save(record)

    def _move(self, lasts: int) -> Fault:
        """The task follows once its record is in the log. Its new node says nothing until it is asked."""
        scheduler, truth = self._scheduler, self._world.truth
        record = self._running(lambda job: job.kind == "service" and not job.at_most_one and not job.on_role)
        targets = [name for name in scheduler.usable_nodes() if record and name != record.node]
        if record is None or not targets:
            return
        old, new = scheduler.executors[record.node or ""], scheduler.executors[self._random.choice(targets)]
        truth.muddled.add(record.id)
        record.node = new.machine.name
        scheduler.save(record)
        yield SECOND
        while self._is_current(record) and record.logged is None:
            yield SECOND
        if not self._is_current(record) or record.node != new.machine.name or not record.wanted:
            return
        if old.runs(record.id) and old.machine.in_touch and new.machine.in_touch:
            old.hand_over(record.id, new, self._random.choice(("lost", "killed", None)))
        elif not scheduler.down:
            record.node = old.machine.name
            scheduler.save(record)

    def _leave(self, lasts: int) -> Fault:
        """Many idle nodes leave without a word. Later one that has work does too."""
        truth = self._world.truth
        if truth.departed or not all(machine.in_touch for machine in truth.machines.values()):
            return
        for _ in range(len(truth.machines) + 1):
            truth.departed.add(name := self._world.new_name("idle"))
            self._journal.send(Heartbeat(node=name))
        yield lasts
        self._scheduler.lose_node(self._random.choice(list(truth.machines)))

    def _list_early(self, lasts: int) -> Fault:
        """A task that has just started vanishes, and its node sends an inventory at once."""
        world, scheduler = self._world, self._scheduler
        if scheduler.down:
            return
        job = JobRecord(world.new_name("tool"), declared=False)
        scheduler.save_job(job)
        scheduler.save(record := TaskRecord(self._new_attempt(job)))
        yield 6 * SECOND
        if (process := world.truth.processes.get(record.id)) is not None:
            scheduler.executors[process.node].end(record.id, "failed", reported=False)
            scheduler.executors[process.node].send_inventory()

    def _refuse_kill(self, lasts: int) -> Fault:
        """An executor will not kill a task on trueup's doubt alone. Later the scheduler itself stops it."""
        scheduler = self._scheduler
        job = JobRecord(self._world.new_name("tool"), declared=False)
        attempt, executor = self._new_attempt(job), self._random.choice(list(scheduler.executors.values()))
        executor.spared.add(attempt)
        executor.start(Order(attempt, None))
        yield config.GRACE + lasts
        yield from self._await_scheduler()
        executor.spared.remove(attempt)
        scheduler.save_job(job)
        scheduler.save(TaskRecord(attempt, "stopping", node=executor.machine.name))

    def _running(self, suits: Callable[[JobRecord], bool] = lambda job: True) -> TaskRecord | None:
        """The record of a healthy task, if the scheduler is there to change it."""
        truth = self._world.truth
        records = [
            record
            for record in truth.database.tasks.values()
            if record.want == "running"
            and record.wanted
            and (process := truth.processes.get(record.id)) is not None
            and process.node == record.node
            and truth.machines[process.node].in_touch
            and suits(truth.database.jobs[record.id.job])
        ]
        return self._random.choice(records) if records and not self._scheduler.down else None

    def _is_current(self, record: TaskRecord) -> bool:
        """A restore, or a later attempt, replaces it."""
        return self._scheduler.database.tasks.get(record.id.task) is record

    def _is_replaced(self, record: TaskRecord) -> bool:
        """trueup leaves both of two wanted tasks that a scheduler puts on one node of a group."""
        others = self._scheduler.database.tasks_of(record.id.job)
        return any(each is not record and each.wanted and each.node == record.node for each in others)

    def _new_attempt(self, job: JobRecord) -> AttemptId:
        return AttemptId(job.name, self._world.new_name(job.name), 0)

    def _await_scheduler(self) -> Fault:
        while self._scheduler.down:
            yield SECOND


def _policy(changes: dict[str, Any]) -> Policy:
    return Policy.model_validate(config.POLICY | changes)
