"""A node's executor: it runs processes, reports on them, and obeys `kill`, `probe` and `release`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from trueup.messages import Ack, Command, Heartbeat, Inventory, InventoryEntry, Status
from trueup.simulator.config import PULSE
from trueup.simulator.network import Link
from trueup.simulator.truth import AttemptId, Machine, Process
from trueup.simulator.world import World


@dataclass(frozen=True)
class Order:
    """The scheduler's word to start an attempt."""

    id: AttemptId
    slot: int | None
    work: int | None = None
    """How long it takes; a service runs for ever."""
    waits_for_release: bool = False


class Executor:
    def __init__(self, world: World, machine: Machine, link: Link, tell: Callable[[AttemptId, str], None]):
        self.machine, self.link = machine, link
        self._world, self._tell_scheduler = world, tell
        self._numbers_its_events = world.chance(0.7)
        self.spared: set[AttemptId] = set()
        """It refuses to kill these for being unknown."""
        self._seq = 0
        self._orders: dict[AttemptId, Order] = {}
        self._outcomes: dict[AttemptId, str] = {}
        self._postponed: list[Callable[[], object]] = []
        world.clock.every(PULSE, world.seconds(0, 2), self._beat)
        self.send_inventory()

    def runs(self, attempt: AttemptId) -> bool:
        return attempt in self._orders

    def send_inventory(self) -> None:
        self.link.send_once_acknowledged(self._inventory)

    def processes(self) -> list[Process]:
        return [self._world.truth.processes[attempt] for attempt in self._orders]

    def change(self, condition: str, step: int) -> None:
        """Begin (1) or end (-1) one fault that leaves the node `dead`, `frozen` or `cut_off`."""
        machine = self.machine
        setattr(machine, condition, getattr(machine, condition) + step)
        if condition == "dead":
            for process in self.processes():
                self._remove(process)
            self._outcomes.clear()
            self._postponed.clear()
            self.link.lose_buffer()
        self.link.set_connected(machine.in_touch)
        postponed, self._postponed = self._postponed, []
        for action in postponed:
            action()
        if condition == "dead" and not machine.dead:
            self.send_inventory()

    def start(self, order: Order) -> None:
        """An order to a node that is dead or cut off is lost. A frozen one finds it when it thaws."""
        world, machine = self._world, self.machine
        if machine.dead or machine.cut_off or self._is_frozen(self.start, order):
            return
        world.truth.processes[order.id] = Process(order.id, machine.name, order.slot, world.clock.now)
        self._orders[order.id] = order
        world.checker.changed()
        self._outcomes.pop(order.id, None)
        self._report(order.id)
        hangs = world.faults_active and world.chance(0.03)
        if not hangs and not order.waits_for_release:
            world.clock.after(world.seconds(0.1, 3), self._run, order.id)

    def end(self, attempt: AttemptId, outcome: str, reported: bool = True) -> None:
        process = self._process(attempt)
        if process is None or self._is_frozen(self.end, attempt, outcome, reported):
            return
        if outcome == "complete":
            self._world.truth.completed.add((attempt.job, process.slot))
            self._world.checker.changed()
        self._remove(process)
        if reported:
            self._outcomes[attempt] = outcome
            self._report(attempt)

    def hand_over(self, attempt: AttemptId, to: "Executor", says: str | None) -> None:
        """The process moves to another node. This one may say how its own copy has ended."""
        to._orders[attempt] = self._orders.pop(attempt)
        to._outcomes.pop(attempt, None)
        self._world.truth.processes[attempt].node = to.machine.name
        if says is not None:
            self._send_status(attempt, says)

    def write_off(self, process: Process) -> None:
        self._world.truth.written_off.add(process.id)
        self._send_status(process.id, "failed")

    def receive(self, command: Command) -> None:
        if not self.machine.in_touch:
            self._postponed.append(partial(self.receive, command))
        elif not self.link.has_expired(command):
            attempt = AttemptId(command.job or "", command.task or "", command.attempt or 0)
            if not (refuses := command.reason == "unknown_task" and attempt in self.spared):
                self._obey(command)
            ack = Ack(
                job=command.job,
                node=command.node,
                command=command.id,
                result="refused" if refuses else "done",
            )
            self.link.send_or_drop(ack)

    def _obey(self, command: Command) -> None:
        world = self._world
        if command.job is None or command.task is None:
            self.send_inventory()
            return
        attempt = AttemptId(command.job, command.task, command.attempt or 0)
        if command.action == "release":
            self._run(attempt)
        elif command.action == "probe" or attempt not in self._orders:
            self._report(attempt)
        elif command.force or not (world.faults_active and world.chance(0.2)):
            world.checker.judge(command)
            self.end(attempt, "killed")

    def _run(self, attempt: AttemptId) -> None:
        process = self._process(attempt)
        if process is None or process.running or self._is_frozen(self._run, attempt):
            return
        self._world.checker.process_begins(process)
        process.running = True
        self._report(attempt)
        if (work := self._orders[attempt].work) is not None:
            self._world.clock.after(work, self.end, attempt, "complete")

    def _process(self, attempt: AttemptId) -> Process | None:
        return self._world.truth.processes[attempt] if attempt in self._orders else None

    def _remove(self, process: Process) -> None:
        del self._orders[process.id], self._world.truth.processes[process.id]

    def _is_frozen(self, action: Callable[..., object], *arguments: Any) -> bool:
        """If so, the action is done at the thaw."""
        if self.machine.frozen:
            self._postponed.append(partial(action, *arguments))
        return bool(self.machine.frozen)

    def _state(self, attempt: AttemptId) -> str:
        if (process := self._process(attempt)) is None:
            return self._outcomes.get(attempt, "lost")
        return "running" if process.running else "pending"

    def _report(self, attempt: AttemptId) -> None:
        self._send_status(attempt, self._state(attempt))
        if self.machine.in_touch:
            self._world.network.carry(self._tell_scheduler, attempt, self._state(attempt))

    def _send_status(self, attempt: AttemptId, state: str) -> None:
        status = Status(**attempt._asdict(), state=state, node=self.machine.name, **self._stamp())
        self.link.send(status, partial(self._world.checker.status_logged, attempt, state))

    def _inventory(self) -> Inventory:
        tasks = [InventoryEntry(**attempt._asdict(), state=self._state(attempt)) for attempt in self._orders]
        return Inventory(node=self.machine.name, tasks=tasks, **self._stamp())

    def _beat(self) -> None:
        name = self.machine.name
        self.link.send_or_drop(Heartbeat(node=name), partial(self._world.checker.heartbeat_logged, name))

    def _stamp(self) -> dict[str, Any]:
        self._seq += 1
        return {"seq": self._seq if self._numbers_its_events else None, "at": self.link.wall_time()}
