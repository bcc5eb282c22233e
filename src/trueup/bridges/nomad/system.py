"""A running Nomad."""

import asyncio
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import aclosing, asynccontextmanager, suppress

from trueup.bridges.nomad.api import REQUEST_SECONDS, Forbidden, NomadApi
from trueup.bridges.nomad.commands import plan
from trueup.bridges.nomad.translation import NomadTranslation
from trueup.bridges.sdk.live import ClusterIdentity, Gap, ListAgain, Plan, Refused, Sink, System, first_to_end
from trueup.messages import Command

# Far below the 100 connections that Nomad allows one address.
_READS_AT_ONCE = 4


class Nomad(System):
    def __init__(self, environ: Mapping[str, str], namespaces: Sequence[str]) -> None:
        self._api = NomadApi(environ)
        self.name = self._api.name
        chosen = list(dict.fromkeys(namespaces)) or [environ.get("NOMAD_NAMESPACE") or "*"]
        self._namespaces = ["*"] if "*" in chosen else chosen
        self._translation: NomadTranslation
        self._subscribed_to: set[str] = set()
        self._nodes_to_ask: list[str] = []
        self._heard_to: dict[str, int] = {}

    @asynccontextmanager
    async def connect(self, epoch: int, patience: float) -> AsyncIterator[NomadTranslation]:
        self._translation, self._nodes_to_ask = NomadTranslation(epoch, patience), []
        async with self._api.opened():
            yield self._translation

    async def identity(self) -> ClusterIdentity:
        """The API gives no cluster id. Keys are replaced one at a time, and no two clusters share one."""
        return ClusterIdentity(self._api.address, await self._api.key_ids())

    async def list_all(self, sink: Sink) -> None:
        for namespace in self._namespaces:
            if namespace != "*" and await self._api.get("namespace", namespace) is None:
                raise Gap(f"{self.name} has no namespace {namespace}")
        for namespace in self._namespaces:
            await self._list(sink, "jobs", namespace=namespace)
            for status in ("pending", "blocked"):
                await self._list(sink, "evaluations", namespace=namespace, status=status)
            await self._list(sink, "allocations", namespace=namespace)
        # A token for one namespace can still have it checked. A bridge has by now proved that it may read nodes.
        with suppress(Forbidden):
            await self._list_nodes(sink)
        translation = self._translation
        # Listings have no counts and no shutdown times.
        jobs = [name.partition("/") for name in translation.jobs_without_counts()]
        await self._read_each(sink, "job", [(namespace, job) for namespace, _, job in jobs])
        await self._read_each(sink, "allocation", translation.take_unread_jobs())
        translation.note_whole_listing()
        translation.followed = await self._followed()

    async def follow(self, sink: Sink) -> None:
        """It subscribes before it lists, since resuming from an index that has left Nomad's buffer fails silently."""
        subscribed = {namespace: asyncio.Event() for namespace in self._namespaces}

        async def stream(namespace: str) -> None:
            async with aclosing(self._api.stream(namespace)) as frames:
                async for frame in frames:
                    subscribed[namespace].set()
                    self._heard_to[namespace] = max(self._heard_to[namespace], frame.get("Index") or 0)
                    sink.changed(frame)

        async def list_once_subscribed() -> None:
            for namespace, each in subscribed.items():
                try:
                    await asyncio.wait_for(each.wait(), REQUEST_SECONDS)
                except TimeoutError:
                    # Nomad does not refuse such a token: it only stays silent.
                    raise Gap(
                        f"{self.name} sends no events of the namespace {namespace}: "
                        "NOMAD_TOKEN must have read-job there, or give -n with the namespaces where it has"
                    ) from None
                newest = await self._newest_allocation(namespace)
                self._heard_to[namespace] = max(self._heard_to[namespace], newest)
            await self.list_all(sink)
            sink.end_listing()
            await asyncio.Future()

        await self._check_leader()
        self._heard_to = dict.fromkeys(self._namespaces, 0)
        self._subscribed_to = await self._existing_namespaces()
        await first_to_end(list_once_subscribed(), *map(stream, self._namespaces))

    async def catch_up(self, sink: Sink) -> bool:
        if new := await self._existing_namespaces() - self._subscribed_to:
            raise ListAgain(f"{self.name} has a new namespace, {min(new)}")
        await self._read_each(sink, "allocation", self._translation.take_unread_jobs())
        # Nomad collects a node with no event. One is asked after each time, so the load does not grow with them.
        if not self._nodes_to_ask:
            self._nodes_to_ask = [*self._translation.down_nodes(), *self._translation.unlisted_nodes()]
        if self._nodes_to_ask:
            await self._ask_after(sink, self._nodes_to_ask.pop())
        # A stream that has broken in silence is noticed only after a minute. Syncs must stop at once.
        return all([await self._newest_allocation(each) <= self._heard_to[each] for each in self._namespaces])

    async def plan(self, command: Command) -> Plan:
        namespace = (command.job or "").partition("/")[0]
        if self._namespaces != ["*"] and namespace not in self._namespaces:
            raise Refused(f"this bridge does not serve the namespace {namespace}")
        return await plan(self._api, command)

    async def _check_leader(self) -> None:
        """A server that is cut off from its leader keeps its stream open, but cannot answer this."""
        await self._api.get("nodes", per_page="1")

    async def _newest_allocation(self, namespace: str) -> int:
        """The index at which it was made. Only the leader answers this too."""
        found = await self._api.get("allocations", namespace=namespace, reverse="true", per_page="1")
        return max((each["CreateIndex"] for each in found or ()), default=0)

    async def _existing_namespaces(self) -> set[str]:
        """Nomad expands a stream's `*` only once, as it subscribes."""
        if self._namespaces != ["*"]:
            return set()
        return {namespace["Name"] async for page in self._api.pages("namespaces") for namespace in page}

    async def _followed(self) -> list[str]:
        """`*` leaves out in silence the namespaces that the token may not read."""
        if self._namespaces != ["*"]:
            return self._namespaces
        with suppress(Forbidden):
            return sorted(self._subscribed_to or await self._existing_namespaces())
        return []

    async def _list(self, sink: Sink, kind: str, **filters: str) -> None:
        async for page in self._api.pages(kind, **filters):
            for record in page:
                sink.listed(record)

    async def _list_nodes(self, sink: Sink) -> None:
        """They come after the allocations, so any node that one names is in the list unless it is gone."""
        await self._list(sink, "nodes")
        for node in (*self._translation.undated_nodes(), *self._translation.unlisted_nodes()):
            await self._ask_after(sink, node)

    async def _read_each(self, sink: Sink, kind: str, wanted: Sequence[tuple[str, str]]) -> None:
        for start in range(0, len(wanted), _READS_AT_ONCE):
            batch = wanted[start : start + _READS_AT_ONCE]
            reads = (self._api.get(kind, name, namespace=namespace) for namespace, name in batch)
            for record in await asyncio.gather(*reads, return_exceptions=True):
                if isinstance(record, BaseException):
                    raise record
                if record is not None:
                    sink.listed(record)

    async def _ask_after(self, sink: Sink, node: str) -> None:
        if (record := await self._api.get("node", node)) is None:
            self._translation.node_is_gone(node)
        else:
            sink.listed(record)
