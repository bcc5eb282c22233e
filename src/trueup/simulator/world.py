"""What the parts of one simulated cluster share."""

from itertools import count
from random import Random

from trueup.simulator.checker import Checker
from trueup.simulator.clock import Clock
from trueup.simulator.config import SECOND
from trueup.simulator.network import Network
from trueup.simulator.truth import Machine, Truth


class World:
    def __init__(self, random: Random, nodes: list[str]) -> None:
        self.random = random
        self.clock = Clock()
        self.network = Network(self.clock, random)
        self.truth = Truth({name: Machine(name, random.choice(("edge", "core"))) for name in nodes})
        self.checker = Checker(self.truth, self.clock)
        self.faults_active = True
        self._names = count(1)

    def chance(self, share: float) -> bool:
        return self.random.random() < share

    def seconds(self, least: float, most: float) -> int:
        return int(self.random.uniform(least, most) * SECOND)

    def new_name(self, stem: str) -> str:
        """As with a UUID, no restore makes it come again."""
        return f"{stem}-{next(self._names)}"
