"""Ways to run a stage that must make no difference to its output."""

from trueup.core import MemoryStore, Table, reindex
from trueup.core.engine.pipeline import MemoryShard


class Interrupted(MemoryShard):
    """Commits after every item of work, and carries on from the store alone, as after a crash."""

    def __init__(self, build):
        super().__init__(build)
        self._build = build
        self.standby = MemoryStore()

    def process(self, record):
        taken = [self.stage.take_effects()]
        done = False
        while not done:
            done = self.stage.step(record, 1)
            taken.append(self.stage.take_effects())
            self.flush()
            self.table = Table(self.store)
            self.stage = self._build(self.table)
        for effects in taken:
            self.stage.state.effects.commands += effects.commands
            self.stage.state.effects.findings += effects.findings
            self.stage.state.effects.forwards += effects.forwards

    def flush(self):
        changes = self.table.flush()
        self.standby.write(reindex(self.standby, changes.rows), changes.rows)
        self.store.write(*changes)


class Forgetful(MemoryShard):
    """Commits after every record, with a cache too small to hold anything."""

    def __init__(self, build):
        super().__init__(build)
        self.table = Table(self.store, cached_rows=1)
        self.stage = build(self.table)

    def process(self, record):
        super().process(record)
        self.flush()


class Withholding(MemoryShard):
    """Processes every record twice, and takes the first time back, as when a gate must close before it."""

    def __init__(self, build):
        super().__init__(build)
        self._build = build

    def process(self, record):
        self.flush()
        earlier = self.stage.take_effects()
        self.stage.step(record)
        self.table.take_back(self.table.flush())
        self.stage = self._build(self.table)
        self.stage.state.effects = earlier
        super().process(record)
