"""Decide who owns each shard and who stands by. A shard moves only to a warm copy, unless none is left."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Literal

from trueup.log.group import Copy
from trueup.log.shards import STAGES, Shard

Role = Literal["owner", "standby", "warming_standby"]
"""A warming standby is to become the owner once it has caught up."""

_PREFERENCE: dict[Copy | None, int] = {"owned": 0, "warm": 1, "stale": 2, None: 3}


def place(
    shards: Sequence[Shard], copies: Mapping[str, Mapping[Shard, Copy]], standbys: int
) -> dict[str, dict[Shard, Role]]:
    """Each worker's roles, given the copies that each has."""
    roles: dict[str, dict[Shard, Role]] = {worker: {} for worker in copies}
    for stage in STAGES:
        plan = _Plan([shard for shard in shards if shard.stage == stage], copies)
        plan.choose_owners()
        plan.balance()
        for shard, worker in plan.choose_standbys(standbys):
            roles[worker][shard] = "standby"
        for shard, worker in plan.warming.items():
            roles[worker][shard] = "warming_standby"
        for shard, worker in plan.owners.items():
            roles[worker][shard] = "owner"
    return roles


class _Plan:
    def __init__(self, shards: Sequence[Shard], copies: Mapping[str, Mapping[Shard, Copy]]) -> None:
        self.owners: dict[Shard, str] = {}
        self.warming: dict[Shard, str] = {}
        self._shards = shards
        self._copies = copies
        self._workers = sorted(copies)
        self._load = dict.fromkeys(self._workers, 0)

    def _distance(self, worker: str, shard: Shard) -> int:
        return _PREFERENCE[self._copies[worker].get(shard)]

    def choose_owners(self) -> None:
        """The best copy wins, however many shards its worker already has."""
        for shard in sorted(self._shards, key=lambda s: min(self._distance(w, s) for w in self._workers)):
            owner = min(self._workers, key=lambda worker: (self._distance(worker, shard), self._load[worker]))
            self.owners[shard] = owner
            self._load[owner] += 1

    def balance(self) -> None:
        load = self._load
        while True:
            least, most = min(load.values()), max(load.values())
            if most - least <= 1:
                return
            _, shard, taker = min(
                (self._distance(worker, shard), shard, worker)
                for shard, owner in self.owners.items()
                if load[owner] == most and shard not in self.warming
                for worker in self._workers
                if load[worker] == least
            )
            load[self.owners[shard]] -= 1
            load[taker] += 1
            if self._copies[taker].get(shard) in ("owned", "warm"):
                self.owners[shard] = taker
            else:
                self.warming[shard] = taker

    def choose_standbys(self, count: int) -> list[tuple[Shard, str]]:
        """Warm copies stay. New ones are spread, so that a dead worker's shards fall on many others."""
        chosen: list[tuple[Shard, str]] = []
        total: Counter[str] = Counter()
        behind: Counter[tuple[str, str]] = Counter()
        for shard, owner in sorted(self.owners.items()):
            ranked = sorted(
                (
                    self._copies[worker].get(shard) not in ("owned", "warm"),
                    worker != self.warming.get(shard),
                    behind[owner, worker],
                    total[worker],
                    self._distance(worker, shard),
                    worker,
                )
                for worker in self._workers
                if worker != owner
            )
            for *_, worker in ranked[:count]:
                chosen.append((shard, worker))
                total[worker] += 1
                behind[owner, worker] += 1
        return chosen
