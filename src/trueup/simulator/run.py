"""One run: faults first, and then the cluster must settle."""

from collections import Counter
from collections.abc import Sequence
from random import Random

from trueup.messages import Command, Finding, Policy
from trueup.simulator import config
from trueup.simulator.checker import Violation
from trueup.simulator.executor import Executor
from trueup.simulator.faults import Faults
from trueup.simulator.goal import shortfalls
from trueup.simulator.journal import Journal
from trueup.simulator.network import Link
from trueup.simulator.obeying import obey
from trueup.simulator.operator import answer
from trueup.simulator.owner import Owner
from trueup.simulator.scheduler import Scheduler
from trueup.simulator.trace import NodeFault
from trueup.simulator.workload import Workload
from trueup.simulator.world import World

_SPARE_NODES = 3
_MOST_KINDS = 13


class Simulation:
    """`node_faults` takes the place of those that the seed would choose, and names the nodes."""

    def __init__(self, seed: int, node_faults: Sequence[NodeFault] = ()) -> None:
        self.seed = seed
        self.commands: Counter[str] = Counter()
        self.settled_in = 0
        self._latest: Command | None = None
        self._busy_at = 0

        random = Random(seed)
        nodes = [f"n{number}" for number in range(_SPARE_NODES if node_faults else random.randint(3, 5))]
        self.world = world = World(random, list(dict.fromkeys([*nodes, *(f.node for f in node_faults)])))
        self.journal = journal = Journal(world.clock, random, random.randint(2, 3), world.checker.logged)
        cluster = Owner(journal, journal.cluster, None, self._publish)
        self.owners = [cluster, *(Owner(journal, each, cluster, self._publish) for each in journal.events)]
        journal.send(Policy.model_validate(config.POLICY))
        self.scheduler = scheduler = Scheduler(world, self._link(), obey)
        for name, machine in world.truth.machines.items():
            scheduler.executors[name] = Executor(world, machine, self._link(), scheduler.hear)
        workload = Workload(scheduler)
        scheduler.announce()

        self._faults_last = max([config.FAULTS_LAST, *(fault.end for fault in node_faults)])
        self.faults = faults = Faults(scheduler, journal, self.owners, world.clock.now + self._faults_last)
        for fault in node_faults:
            world.clock.after(fault.start, faults.begin, fault.kind, fault.end - fault.start, fault.node)
        # Each seed has only some kinds of fault, so that no kind is always hidden behind another.
        kinds = [*faults.others, *([] if node_faults else faults.of_nodes)]
        kinds = random.sample(kinds, random.randint(2, _MOST_KINDS))
        if world.chance(0.3):
            faults.begin("messages_delayed", self._faults_last)
        spells = self._faults_last // config.FAULTS_LAST
        for _ in range(random.randint(4, 14) * spells):
            world.clock.after(random.randrange(self._faults_last), faults.begin, random.choice(kinds))
        for _ in range(random.randint(10, 35) * spells):
            world.clock.after(random.randrange(self._faults_last), workload.stir)

    def run(self) -> Violation | None:
        """Stops soon after the first broken promise, and returns it."""
        world = self.world
        clock, violations = world.clock, world.checker.violations
        calm_at = self._busy_at = clock.now + self._faults_last
        while clock.now < calm_at and not violations:
            clock.run_for(min(config.PULSE, calm_at - clock.now))
        world.faults_active = False

        while not violations:
            clock.run_for(config.PULSE)
            shortfall = next(shortfalls(world.truth), None)
            if shortfall is not None:
                self._busy_at = clock.now
            if self._busy_at > calm_at + config.SETTLES_WITHIN:
                violations.append(self._unsettled(shortfall))
            elif clock.now >= self._busy_at + config.QUIET_FOR:
                self.settled_in = self._busy_at - calm_at
                break
        return violations[0] if violations else None

    def _unsettled(self, shortfall: tuple[str, str] | None) -> Violation:
        now, latest = self.world.clock.now, self._latest
        if shortfall is not None:
            return Violation(now, "never_settled", shortfall[1], shortfall[0])
        assert latest is not None
        what = f"all is as wanted, yet {latest.action} ({latest.reason}) is still sent [{latest.id}]"
        return Violation(now, "never_quiet", what, latest.job)

    def _link(self) -> Link:
        """Some senders have another partitioner, or no key."""
        return Link(self.world.network, self.journal, self.world.random.choice((0, 0, 0.2, 1)))

    def _publish(self, output: Command | Finding) -> None:
        if isinstance(output, Command):
            self._deliver(output)
        else:
            answer(output, self.scheduler, self.journal)

    def _deliver(self, command: Command) -> None:
        world, executors = self.world, self.scheduler.executors
        self.commands[command.action] += 1
        # Nodes are asked for their inventories for ever.
        if command.reason != "inventory":
            self._latest, self._busy_at = command, max(self._busy_at, world.clock.now)
        world.checker.published(command)
        if not command.for_executor:
            world.network.carry_command(self.scheduler.receive, command)
        elif command.node in executors:
            world.network.carry_command(executors[command.node].receive, command)
