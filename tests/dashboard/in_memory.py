"""What `status` and the page say of the core's own rows, with no Kafka between."""

from types import SimpleNamespace
from unittest import mock

from trueup.core import Pipeline
from trueup.core.state.codec import is_row_key
from trueup.dashboard.asking import Asked
from trueup.dashboard.page_data import lists_of
from trueup.dashboard.recent_commands import RecentCommands
from trueup.dashboard.watcher import Snapshot
from trueup.log.changelog import CLAIM_KEY, FORMATS, format_headers
from trueup.log.shards import CLUSTER, Shard
from trueup.messages import Finding
from trueup.operate.findings import finding_json
from trueup.operate.state import State
from trueup.operate.status import KafkaFacts

HEADERS = format_headers(max(FORMATS))


class Shown(Pipeline):
    """Each row that changes reaches a State, as it would through a changelog."""

    def __init__(self, rules=2):
        super().__init__(rules=rules)
        self._lanes = {CLUSTER: self.cluster, Shard("events", 0): self.journal[0]}
        self._sent = {shard: {} for shard in self._lanes}
        link = SimpleNamespace(
            shards=list(self._lanes),
            changelog=lambda shard: SimpleNamespace(topic=str(shard)),
            shard_of=lambda _: Shard("events", 0),
        )
        self.state = State(link, None)

    def page(self, recent=(), **address):
        """`recent` has the findings of the last hour. By default, they have all been forgotten."""
        for shard, lane in self._lanes.items():
            lane.flush()
            sent, rows = self._sent[shard], {k: v for k, v in lane.store.values.items() if is_row_key(k)}
            changes = {key: rows.get(key) for key in {*sent, *rows} if sent.get(key) != rows.get(key)}
            records = [*changes.items(), (CLAIM_KEY, b"test")]
            self.state.apply(shard, [SimpleNamespace(key=k, value=v, headers=HEADERS) for k, v in records])
            self._sent[shard] = rows
        recent = [each for each in recent if isinstance(each, Finding)]
        summed = [finding_json(each) | {"count": 1} for each in recent]
        facts = KafkaFacts("p", [], dict.fromkeys(self._lanes, 0), {}, summed, None)
        snapshot = Snapshot(self.state, facts, RecentCommands(), SimpleNamespace(listed=lambda: recent))
        # Otherwise the data would be old, which alone is unhealthy.
        with (
            mock.patch("time.time", return_value=self.state.cluster.time / 1000),
            mock.patch("trueup.operate.status.old_shards", return_value=[]),
        ):
            return lists_of(snapshot, Asked(address))
