"""What a bridge remembers over a restart: its last epoch, and the nodes that it told trueup of."""

import asyncio
from collections.abc import Iterable
from pathlib import Path
from typing import Self

from trueup.client.storage import claim, open_database
from trueup.kafka.locks import is_held

_SCHEMA = "CREATE TABLE nodes (name TEXT PRIMARY KEY); CREATE TABLE epoch (epoch INTEGER); INSERT INTO epoch VALUES (0)"


class NodeMemory:
    """No listing shows a node that left while the bridge was off, and trueup would wait for its inventory."""

    def __init__(self, path: Path) -> None:
        self._lock = claim(path)
        self._database = open_database(path, _SCHEMA, version=1)
        self.epoch: int = self._database.execute("SELECT epoch FROM epoch").fetchone()[0]
        self.nodes: list[str] = [
            name for (name,) in self._database.execute("SELECT name FROM nodes ORDER BY 1")
        ]

    @classmethod
    async def when_free(cls, path: Path) -> Self:
        while is_held(path.with_name(path.name + ".lock")):
            await asyncio.sleep(0.2)
        return cls(path)

    def keep(self, epoch: int, nodes: Iterable[str]) -> None:
        names = sorted(set(nodes))
        if (epoch, names) == (self.epoch, self.nodes):
            return
        with self._database:
            self._database.execute("UPDATE epoch SET epoch = ?", (epoch,))
            self._database.execute("DELETE FROM nodes")
            self._database.executemany("INSERT INTO nodes VALUES (?)", ((name,) for name in names))
        self.epoch, self.nodes = epoch, names

    def close(self) -> None:
        self._database.close()
        self._lock.close()
