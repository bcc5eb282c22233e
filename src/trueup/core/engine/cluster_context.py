"""The cluster stage's state."""

from trueup.core.engine.context import Context
from trueup.core.engine.records import Layout
from trueup.core.state.keys import name
from trueup.core.state.nodes import WatchedNode
from trueup.core.state.shard import ClusterCounters
from trueup.core.state.table import Table


class ClusterContext(Context):
    def __init__(self, table: Table, layout: Layout) -> None:
        super().__init__(table, layout, "cluster", 0)
        self.counters = self.only_row(ClusterCounters())

    def find_node(self, node: str) -> WatchedNode | None:
        return self.table.get(WatchedNode, WatchedNode.TAG + name(node))

    def node(self, node: str) -> WatchedNode:
        return self.find_node(node) or self.table.add(WatchedNode(node))
