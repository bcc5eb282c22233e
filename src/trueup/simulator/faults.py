"""The faults. Each is a generator: it begins, yields how long it lasts, and then ends."""

from collections import Counter
from collections.abc import Callable
from copy import deepcopy

from trueup.simulator.config import MAX_SKEW, PULSE, SECOND
from trueup.simulator.executor import Executor
from trueup.simulator.journal import Journal
from trueup.simulator.mishaps import Fault, Mishaps
from trueup.simulator.owner import Owner
from trueup.simulator.scheduler import Scheduler
from trueup.simulator.truth import Database

_BACKUP_EVERY = 40 * SECOND
_BACKUPS_KEPT = 4
_HOUR = 3600 * SECOND
_STEPS_BACK = (50, SECOND, 3 * SECOND, 30 * SECOND, _HOUR)
# Every try that falls due in the time skipped is made, so a day would only make a run slow.
_STEPS_AHEAD = (_HOUR // 6, _HOUR)
# Once the time for faults is over, each hurries through its remaining steps.
_HURRIED_WAIT = 100


class Faults:
    def __init__(self, scheduler: Scheduler, journal: Journal, owners: list[Owner], ends_at: int) -> None:
        self.counts: Counter[str] = Counter()
        self._scheduler, self._journal, self._ends_at = scheduler, journal, ends_at
        self._world, self._random = scheduler.world, scheduler.world.random
        self._owners = owners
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
            "partition_stalls": lambda lasts: self._stall(self._random.choice(owners), lasts),
            "worker_outage": self._outage,
            "clock_skewed": self._skew,
            "broker_clock_steps_back": lambda lasts: self._step(-self._random.choice(_STEPS_BACK), lasts),
            "broker_clock_far_ahead": lambda lasts: self._step(
                self._random.choice(_STEPS_AHEAD), lasts // 10
            ),
            **Mishaps(scheduler, journal, owners, self._go_away).kinds,
        }

    def begin(self, kind: str, lasts: int | None = None, node: str | None = None) -> None:
        if lasts is None:
            lasts = self._world.seconds(*self._random.choice(((1, 20), (20, 60), (60, 150))))
        executors = self._scheduler.executors
        if kind in self.others:
            self.counts[kind] += self._continue(self.others[kind](lasts))
        elif executor := executors.get(node or self._random.choice(list(executors))):
            self.counts[kind] += self._continue(self.of_nodes[kind](executor, lasts))

    def _continue(self, fault: Fault) -> bool:
        """Returns whether there was more of it."""
        clock = self._world.clock
        if (lasts := next(fault, None)) is not None:
            clock.after(min(lasts, max(self._ends_at - clock.now, _HURRIED_WAIT)), self._continue, fault)
        return lasts is not None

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

    def _stall(self, owner: Owner, lasts: int, fails_over: bool = False) -> Fault:
        owner.stall()
        with self._world.checker.news_held_up():
            yield lasts
        if fails_over:
            owner.fail_over()
        owner.resume()

    def _go_away(self, owner: Owner, lasts: int) -> None:
        self._continue(self._stall(owner, lasts, fails_over=self._world.chance(0.5)))

    def _outage(self, lasts: int) -> Fault:
        for owner in self._owners:
            self._continue(self._stall(owner, lasts + self._world.seconds(0, 5), fails_over=True))
        yield lasts

    def _step(self, error: int, lasts: int) -> Fault:
        """The broker's clock is wrong, and is then put right."""
        journal, checker = self._journal, self._world.checker
        if journal.clock_error:
            return
        journal.clock_error = error
        if error > 0:
            checker.clock_jumps(error)
        yield lasts
        journal.clock_error = 0
        # trueup must see through the correction of a step that it has noticed.
        if error < 0:
            checker.clock_jumps(min(-error, PULSE))
        else:
            self._scheduler.resend_nodes()

    def _skew(self, lasts: int) -> Fault:
        """The clock jumps, and jumps back when it is corrected."""
        link = self._random.choice(
            [self._scheduler.link, *(e.link for e in self._scheduler.executors.values())]
        )
        link.skew = self._random.randint(-MAX_SKEW, MAX_SKEW)
        yield lasts
        link.skew = 0
