"""The faults. Each is a generator: it begins, yields how long it lasts, and then ends."""

from collections import Counter
from collections.abc import Callable, Iterator
from copy import deepcopy

from trueup.simulator.config import MAX_SKEW, SECOND
from trueup.simulator.executor import Executor
from trueup.simulator.journal import Journal, Partition
from trueup.simulator.scheduler import Scheduler
from trueup.simulator.truth import Database

Fault = Iterator[int]

_BACKUP_EVERY = 40 * SECOND
_BACKUPS_KEPT = 4


class Faults:
    def __init__(self, scheduler: Scheduler, journal: Journal, ends_at: int) -> None:
        self.counts: Counter[str] = Counter()
        self._scheduler, self._journal, self._ends_at = scheduler, journal, ends_at
        self._world, self._random = scheduler.world, scheduler.world.random
        self._backups: list[Database] = []
        self._back_up()
        self.of_nodes: dict[str, Callable[[Executor, int], Fault]] = {
            "node_dies": self._die,
            "node_freezes": lambda executor, lasts: self._lose_touch(executor, "frozen", lasts),
            "node_cut_off": lambda executor, lasts: self._lose_touch(executor, "cut_off", lasts),
        }
        self.others: dict[str, Callable[[int], Fault]] = {
            "messages_delayed": lambda lasts: self._spoil_network("slow", lasts),
            "messages_repeated": lambda lasts: self._spoil_network("repeating", lasts),
            "commands_lost": lambda lasts: self._spoil_network("losing_commands", lasts),
            "all_nodes_cut_off": self._cut_off_all,
            "scheduler_restarts": lambda lasts: self._restart(None, lasts // 3),
            "scheduler_restored": lambda lasts: self._restart(self._random.choice(self._backups), lasts // 3),
            "scheduler_silent": self._silence,
            "partition_stalls": lambda lasts: self._stall(self._random.choice(journal.partitions), lasts),
            "worker_outage": self._outage,
            "clock_skewed": self._skew,
        }

    def begin(self, kind: str, lasts: int | None = None, node: str | None = None) -> None:
        if lasts is None:
            lasts = self._world.seconds(*self._random.choice(((1, 20), (20, 60), (60, 150))))
        self.counts[kind] += 1
        if kind in self.of_nodes:
            executors = self._scheduler.executors
            self._continue(
                self.of_nodes[kind](executors[node or self._random.choice(list(executors))], lasts)
            )
        else:
            self._continue(self.others[kind](lasts))

    def _continue(self, fault: Fault) -> None:
        clock = self._world.clock
        if (lasts := next(fault, None)) is not None:
            clock.after(min(lasts, self._ends_at - clock.now), self._continue, fault)

    def _back_up(self) -> None:
        if self._world.faults_active:
            self._backups = [*self._backups, deepcopy(self._scheduler.database)][-_BACKUPS_KEPT:]
            self._world.clock.after(_BACKUP_EVERY, self._back_up)

    def _spoil_network(self, how: str, lasts: int) -> Fault:
        network = self._world.network
        setattr(network, how, getattr(network, how) + 1)
        yield lasts
        setattr(network, how, getattr(network, how) - 1)

    def _lose_touch(self, executor: Executor, condition: str, lasts: int) -> Fault:
        executor.change(condition, 1)
        yield lasts
        executor.change(condition, -1)

    def _die(self, executor: Executor, lasts: int) -> Fault:
        """Half of the time, someone proves it off while it is away."""
        scheduler, machine = self._scheduler, executor.machine
        executor.change("dead", 1)
        yield lasts // 2
        if self._world.chance(0.5):
            scheduler.fenced.add(machine.name)
            scheduler.save_node(machine)
        yield lasts // 2
        executor.change("dead", -1)
        if not machine.dead and machine.name in scheduler.fenced:
            scheduler.fenced.remove(machine.name)
            scheduler.save_node(machine)

    def _cut_off_all(self, lasts: int) -> Fault:
        began = self._world.clock.now
        self._world.checker.all_cut_off(began, min(began + lasts, self._ends_at))
        for executor in self._scheduler.executors.values():
            self._continue(self._lose_touch(executor, "cut_off", lasts))
        yield lasts

    def _restart(self, backup: Database | None, lasts: int) -> Fault:
        self._scheduler.crash()
        with self._world.checker.news_held_up():
            yield lasts
        self._scheduler.restart(backup)

    def _silence(self, lasts: int) -> Fault:
        self._scheduler.cut(1)
        with self._world.checker.news_held_up():
            yield lasts
        self._scheduler.cut(-1)

    def _stall(self, partition: Partition, lasts: int, fails_over: bool = False) -> Fault:
        partition.stall()
        with self._world.checker.news_held_up():
            yield lasts
        if fails_over:
            partition.fail_over()
        partition.resume()

    def _outage(self, lasts: int) -> Fault:
        for partition in self._journal.partitions:
            self._continue(self._stall(partition, lasts + self._world.seconds(0, 5), fails_over=True))
        yield lasts

    def _skew(self, lasts: int) -> Fault:
        """The clock jumps, and jumps back when it is corrected."""
        link = self._random.choice(
            [self._scheduler.link, *(e.link for e in self._scheduler.executors.values())]
        )
        link.skew = self._random.randint(-MAX_SKEW, MAX_SKEW)
        yield lasts
        link.skew = 0
