"""A running Kubernetes."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from trueup.bridges.kubernetes.api import KubernetesApi, Throttled, path_of
from trueup.bridges.kubernetes.commands import plan
from trueup.bridges.kubernetes.translation import KubernetesTranslation
from trueup.bridges.sdk.live import ClusterIdentity, Plan, Refused, Sink, System, first_to_end
from trueup.messages import Command


class Kubernetes(System):
    def __init__(self, api: KubernetesApi, namespaces: Sequence[str]) -> None:
        self._api, self._namespaces = api, list(dict.fromkeys(namespaces))
        self._translation = KubernetesTranslation(0, 0)
        self._versions: dict[str, str] = {}
        self.name = api.name

    @asynccontextmanager
    async def connect(self, epoch: int, patience: float) -> AsyncIterator[KubernetesTranslation]:
        earlier, self._translation = self._translation, KubernetesTranslation(epoch, patience)
        self._translation.last_seen_silent = earlier.last_seen_silent
        self._translation.followed = self._namespaces or None
        async with self._api.opened():
            self.name = self._api.name
            yield self._translation

    async def identity(self) -> ClusterIdentity:
        """A cluster has no id of its own, but this namespace lasts as long as it does."""
        found = await self._api.get_if_shown(path_of("namespaces", name="kube-system"))
        return ClusterIdentity(self._api.address, frozenset([found["metadata"]["uid"]] if found else []))

    async def list_all(self, sink: Sink) -> None:
        """A user whose rights end at a namespace can still have its pods checked."""
        await self._list(sink, nodes=await self._api.get_if_shown(path_of("nodes"), limit="1") is not None)

    async def _list(self, sink: Sink, nodes: bool) -> None:
        """Nodes come last, so that a node which has just joined is there for the pods that name it."""
        pods = [path_of("pods", namespace) for namespace in self._namespaces] or [path_of("pods")]
        for path in [*pods, path_of("nodes")] if nodes else pods:
            async for page in self._api.pages(path):
                sink.listed(page)
                self._versions[path] = page["metadata"]["resourceVersion"]

    async def follow(self, sink: Sink) -> None:
        async def watch(path: str) -> None:
            async for event in self._api.watch(path, self._versions[path]):
                sink.changed(event)

        await self._list(sink, nodes=True)
        sink.end_listing()
        await first_to_end(*map(watch, self._versions))

    async def catch_up(self, sink: Sink) -> bool:
        try:
            # An API server that has lost etcd keeps its watches open, but cannot answer this.
            await self._api.get(path_of("nodes"), limit="1")
        except Throttled:
            return False
        return self._api.watching == self._versions.keys()

    async def plan(self, command: Command) -> Plan:
        namespace = (command.job or "").partition("/")[0]
        if self._namespaces and namespace not in self._namespaces:
            raise Refused(f"this bridge does not serve the namespace {namespace}")
        return await plan(self._api, command, self._translation.last_seen_silent)
