"""A scheduler that publishes its records and assigns queued work, and leaves every repair to trueup."""

from collections import Counter
from collections.abc import Callable
from copy import deepcopy
from functools import partial
from typing import Any

import orjson

from trueup.messages import Ack, Command, Group, Intent, Job, JobSettings, Node, Sync, encode
from trueup.messages.fields import NodeState
from trueup.simulator.config import PULSE, TASK_RETENTION
from trueup.simulator.executor import Executor, Order
from trueup.simulator.journal import Garbled
from trueup.simulator.network import Link
from trueup.simulator.truth import AttemptId, Database, JobRecord, Machine, TaskRecord
from trueup.simulator.world import World

_MISTAKES: dict[str, dict[str, object]] = {"job": {"count": "many"}, "group": {"selector": 7}}


class Scheduler:
    def __init__(self, world: World, link: Link, obey: Callable[["Scheduler", Command], bool]) -> None:
        self.world, self.link = world, link
        self.executors: dict[str, Executor] = {}
        self.down = 0
        self.cut_off = 0
        self.fenced: set[str] = set()
        self.garbling = Counter[tuple[str, str]]()
        """The definitions that it gets wrong, by their type and job."""
        self._obey = obey
        self._restored_at = 0
        self._closes_share = world.random.choice((0, 0.5, 1))
        self.epoch = self._seq = 0
        self._answers: dict[str, bool] = {}
        self._unread: list[Command] = []
        self._versions: dict[str, int] = {}
        self._unusable: set[str] = set()
        self._last_in_touch: dict[str, int] = {}
        world.clock.every(PULSE, world.seconds(1, 5), self._pulse)

    @property
    def database(self) -> Database:
        return self.world.truth.database

    def save_job(self, job: JobRecord) -> None:
        self.database.jobs[job.name] = job
        self.world.checker.changed()
        self._send_job(job)

    def delete_job(self, name: str) -> None:
        del self.database.jobs[name]
        for record in self.database.tasks_of(name):
            del self.database.tasks[record.id.task]
        self.world.checker.changed()
        self.link.send(Job(job=name, deleted=True, epoch=self.epoch, **self._stamp()))

    def save(self, record: TaskRecord) -> None:
        self.database.tasks[record.id.task] = record
        self.world.checker.changed()
        self._send_intent(record)
        if record.want == "queued":
            self.world.clock.after(self.world.seconds(0, 2), self._assign)

    def save_node(self, machine: Machine, state: NodeState | None = None) -> None:
        self.world.checker.changed()
        name = machine.name
        if name in self.fenced:
            self._unusable.add(name)
            state = "gone"
        elif state is None:
            state = "draining" if machine.draining else "up"
        event = Node(node=name, state=state, labels={"role": machine.role}, **self._stamp())
        self.link.send(event, None if state == "gone" else partial(self._note_back, name))

    def lose_node(self, name: str) -> None:
        """It leaves for good, and nobody tells trueup."""
        truth = self.world.truth
        self.executors.pop(name).change("dead", 1)
        del truth.machines[name]
        truth.departed.add(name)
        self.world.checker.changed()

    def resend_nodes(self) -> None:
        """Each when it is next in touch. trueup may have forgotten the labels of those that were down."""
        self._last_in_touch = dict.fromkeys(self._last_in_touch, 0)

    def usable_nodes(self) -> list[str]:
        machines = self.world.truth.machines.values()
        return [m.name for m in machines if m.in_touch and not m.draining and m.name not in self._unusable]

    def hear(self, attempt: AttemptId, state: str) -> None:
        """What an executor says straight to the scheduler. It may miss any of it."""
        record = self.database.record_of(attempt)
        if self.down or record is None or record.want in ("queued", "finished"):
            return
        if state == "running" and record.want == "assigned":
            record.want = "running"
            self.save(record)
        elif state in ("complete", "killed") and self.world.chance(self._closes_share):
            record.want, record.outcome = "finished", "complete" if state == "complete" else "killed"
            self.save(record)

    def close(self, attempt: AttemptId) -> None:
        """An operator finishes a record by hand, as soon as the scheduler is there to take it."""
        if self.down:
            self.world.clock.after(PULSE, self.close, attempt)
        elif (record := self.database.record_of(attempt)) is not None:
            record.want = "finished"
            self.save(record)

    def receive(self, command: Command) -> None:
        if self.down or self.cut_off:
            self._unread.append(command)
        elif (
            not self.link.has_expired(command)
            and self.world.checker.published_at(command) >= self._restored_at
        ):
            if command.id not in self._answers:
                self._answers[command.id] = self._obey(self, command)
            done = self._answers[command.id]
            self.link.send(Ack(job=command.job, command=command.id, result="done" if done else "refused"))

    def cut(self, step: int) -> None:
        """Begin (1) or end (-1) a spell without Kafka, in which it goes on starting tasks."""
        self.cut_off += step
        self._reconnect()

    def crash(self) -> None:
        self.down += 1
        self.link.lose_buffer()
        self._reconnect()

    def restart(self, backup: Database | None = None) -> None:
        if backup is not None:
            self.world.truth.database = deepcopy(backup)
            for record in self.database.tasks.values():
                record.restored = True
            # It no longer knows which commands it has obeyed, so it skips all that were published before this.
            self._answers.clear()
            self._restored_at = self.world.clock.now
            self.world.checker.changed()
        self.down -= 1
        if not self.down:
            self.announce()
            self._reconnect()

    def announce(self) -> None:
        """Send everything afresh."""
        self.epoch += 1
        for machine in self.world.truth.machines.values():
            self._last_in_touch[machine.name] = self.world.clock.now if machine.in_touch else 0
            self.save_node(machine, None if machine.in_touch else "unknown")
        for job in self.database.jobs.values():
            self._send_job(job)
        for record in self.database.tasks.values():
            self._send_intent(record)

    def _reconnect(self) -> None:
        self.link.set_connected(not self.down and not self.cut_off)
        unread, self._unread = self._unread, []
        for command in unread:
            self.receive(command)

    def _pulse(self) -> None:
        if self.down:
            return
        now = self.world.clock.now
        for machine in self.world.truth.machines.values():
            if machine.in_touch:
                # It was announced as unknown, or has been away for so long that its labels are forgotten.
                if now - self._last_in_touch[machine.name] > TASK_RETENTION:
                    self.save_node(machine)
                self._last_in_touch[machine.name] = now
        self.link.send_once_acknowledged(lambda: Sync(epoch=self.epoch, **self._stamp()))
        self._assign()

    def _assign(self) -> None:
        world = self.world
        for record in [each for each in self.database.tasks.values() if each.want == "queued"]:
            job = self.database.jobs[record.id.job]
            if self.down or job.stopped or record.hold:
                continue
            if record.restored or record.node in world.truth.departed:
                # A restored one may have been started since the backup, and an attempt is never started twice.
                record.want = "finished"
                self.save(record)
                continue
            usable = [
                machine.name
                for machine in world.truth.machines.values()
                if (record.node == machine.name if record.node else not machine.draining)
                and machine.name not in self._unusable
                and (machine.in_touch or world.chance(0.2))
            ]
            if usable:
                record.want, record.node = "assigned", world.random.choice(usable)
                self.save(record)
                work = world.seconds(5, 40) if job.kind == "batch" else None
                order = Order(record.id, record.slot, work, waits_for_release=record.after is not None)
                # It does not wait for the intent to be acknowledged, so a status can come first.
                world.network.carry(self.executors[record.node].start, order)

    def run_again(self, record: TaskRecord, slot: int | None = None) -> None:
        job, task, attempt = record.id
        successor = AttemptId(job, task, attempt + 1)
        if record.restored:
            # Its later attempts may have been used since the backup.
            record.want, successor = "finished", AttemptId(job, self.world.new_name(job), 0)
            self.save(record)
        node = record.node if self.database.jobs[job].on_role else None
        self.save(TaskRecord(successor, node=node, slot=record.slot if slot is None else slot))

    def _send_job(self, job: JobRecord) -> None:
        if not job.declared:
            return
        policy = JobSettings(at_most_one=job.at_most_one, rerun=job.rerun)
        shape: dict[str, Any] = {"kind": job.kind, "count": job.count, "stopped": job.stopped}
        self._send_definition(Job(job=job.name, policy=policy, epoch=self.epoch, **shape, **self._stamp()))
        if job.on_role:
            selector = [f"role={job.on_role}"]
            self._send_definition(
                Group(group=job.name, job=job.name, selector=selector, epoch=self.epoch, **self._stamp())
            )

    def _send_definition(self, event: Job | Group) -> None:
        if self.garbling[event.type, event.key]:
            fields = orjson.loads(encode(event)) | _MISTAKES[event.type]
            self.link.send(Garbled(event.topic, event.key, orjson.dumps(fields)))
        else:
            self.link.send(event)

    def _send_intent(self, record: TaskRecord) -> None:
        job = self.database.jobs[record.id.job]
        intent = Intent(
            **record.id._asdict(),
            want=record.want,
            hold=record.hold,
            node=record.node,
            slot=record.slot,
            after=record.after,
            group=job.name if job.on_role else None,
            outcome=record.outcome,
            epoch=self.epoch,
            **self._stamp(),
        )
        record.logged, self._versions[record.id.task] = None, self._seq
        self.link.send(intent, partial(self._note_logged, record, self._seq))

    def _note_back(self, node: str) -> None:
        """Work is put on a node that was gone only once the log says that it is back."""
        if node not in self.fenced:
            self._unusable.discard(node)

    def _note_logged(self, record: TaskRecord, version: int) -> None:
        if self._versions[record.id.task] == version:
            record.logged = self.world.clock.now

    def _stamp(self) -> dict[str, Any]:
        self._seq += 1
        return {"seq": self._seq, "at": self.link.wall_time()}
