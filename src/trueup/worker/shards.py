"""Run each shard in the role that the group gave this worker."""

import asyncio
import logging
from collections.abc import Callable, Mapping
from contextlib import closing, suppress

from aiokafka import errors

from trueup.core.inspect import CONTROLS_KEY, ControlsView, read_controls
from trueup.errors import TrueupError
from trueup.log.group import Copy
from trueup.log.shards import Shard
from trueup.messages.events import InputTopic
from trueup.messages.text import printable
from trueup.store.shard_store import Damaged, Databases, ShardStore
from trueup.worker.asking import REFUSALS, Asker, cancel
from trueup.worker.context import Context
from trueup.worker.faust.inbox import Inboxes
from trueup.worker.follower import Follower
from trueup.worker.group_offsets import GroupOffsets
from trueup.worker.lookout import Lookout
from trueup.worker.loop import Services
from trueup.worker.opening import Opening
from trueup.worker.owner import Owner
from trueup.worker.placement import Role
from trueup.worker.switch import Switch

log = logging.getLogger(__name__)

_FINISH_SECONDS = 5
_RETRY_SECONDS = 1.0
_IDLE = "idle, so `trueup status` says whether the others are enforcing"


class Replica:
    """This worker's copy of one shard."""

    task: asyncio.Task[None]

    def __init__(self, role: Role, warm: bool) -> None:
        self.role = role
        self.warm = warm
        self.ready = role != "owner"
        self.busy = asyncio.Lock()
        self.controls: Callable[[], ControlsView] | None = None
        """Set once it knows them."""

    async def stop(self) -> None:
        """Let the batch in hand commit. Stopping at any other point is just as safe, only wasteful."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_FINISH_SECONDS):
                await self.busy.acquire()
        await cancel(self.task)


class Shards:
    """A shard that keeps its role runs on through a rebalance, and through another's rebuild."""

    def __init__(
        self,
        context: Context,
        inboxes: Inboxes,
        databases: Mapping[InputTopic, Databases],
        on_failure: Callable[[BaseException], None],
        rebalance: Callable[[], None],
    ) -> None:
        self.replicas: dict[Shard, Replica] = {}
        self._context = context
        self._inboxes = inboxes
        self._databases = databases
        self._on_failure = on_failure
        self._rebalance = rebalance
        self._assigned = asyncio.Event()
        self._changing = asyncio.Lock()
        self._stopped = False
        asker = Asker(context.connection.consumer)
        offsets = GroupOffsets(context, asker)
        switch = Switch(context, offsets)
        self._services = Services(Lookout(context), offsets, switch, asker, Opening(context, offsets, switch))
        self._is_announced = self._has_warned = False
        self._looking: asyncio.Task[None] | None = None

    def copies(self) -> dict[Shard, Copy]:
        """What this worker has of each shard. Another thread may ask."""
        copies: dict[Shard, Copy] = {
            shard: "stale"
            for shard in self._context.shards
            if self._databases[shard.stage].partition_path(shard.partition).exists()
        }
        for shard, replica in self.replicas.copy().items():
            copies[shard] = "owned" if replica.role == "owner" else "warm" if replica.warm else "stale"
        return copies

    @property
    def assigned(self) -> bool:
        return self._assigned.is_set()

    def on_rebalance(self) -> None:
        self._assigned.clear()

    async def assign(self, roles: Mapping[Shard, Role], rules: int) -> None:
        """`rules` is the newest version that every member of the group allows."""
        async with self._changing:
            if self._stopped:
                return
            self._services.switch.group_rules = rules
            self._looking = self._looking or asyncio.create_task(self._look_out(), name="lookout")
            warm = {shard for shard, replica in self.replicas.items() if replica.warm}
            await self._keep_only(roles)
            for shard, role in roles.items():
                if shard not in self.replicas:
                    replica = self.replicas[shard] = Replica(role, shard in warm)
                    replica.task = asyncio.create_task(self._run(shard, replica), name=str(shard))
                self.replicas[shard].role = role
            self._assigned.set()
            self._is_announced = False
            self._announce()
            self._rebalance_if_warm()

    async def stop(self) -> None:
        async with self._changing:
            self._stopped = True
            await self._keep_only({})
            if self._looking:
                await cancel(self._looking)
            await asyncio.gather(self._services.offsets.aclose(), self._services.asker.aclose())

    async def _look_out(self) -> None:
        try:
            await self._services.lookout.run()
        except Exception as error:
            self._on_failure(error)
        except asyncio.CancelledError as error:
            if not self._stopped:
                self._on_failure(error)
            raise

    async def _keep_only(self, roles: Mapping[Shard, Role]) -> None:
        self._assigned.clear()
        leaving = [
            shard
            for shard, replica in self.replicas.items()
            if shard not in roles or (roles[shard] == "owner") != (replica.role == "owner")
        ]
        await asyncio.gather(*(self.replicas.pop(shard).stop() for shard in leaving))

    def _rebalance_if_warm(self) -> None:
        warming = [replica for replica in self.replicas.values() if replica.role == "warming_standby"]
        if warming and self._assigned.is_set() and all(replica.warm for replica in warming):
            self._rebalance()

    async def _run(self, shard: Shard, replica: Replica) -> None:
        try:
            with closing(ShardStore(self._databases[shard.stage], shard.partition)) as store:
                while True:
                    self._context.meters.shards[shard].on_start()
                    await self._run_until_trouble(shard, replica, store)
                    replica.ready, replica.controls = replica.role != "owner", None
                    if store.damage:
                        replica.warm = False
                        store.discard_damaged()
                    # If another worker has the shard, this gives the group the time to say so.
                    await asyncio.sleep(_RETRY_SECONDS)
        except Exception as error:
            self._on_failure(error)
        except asyncio.CancelledError as error:
            # A shard must never end unnoticed.
            if not replica.task.cancelling():
                self._on_failure(error)
            raise

    async def _run_until_trouble(self, shard: Shard, replica: Replica, store: ShardStore) -> None:
        def stored_controls() -> ControlsView:
            row = store.get(CONTROLS_KEY)
            return read_controls(CONTROLS_KEY, row) if row else ControlsView({})

        def on_ready(controls: Callable[[], ControlsView]) -> None:
            replica.ready = replica.warm = True
            replica.controls = controls
            self._announce()

        def on_warm() -> None:
            replica.warm, replica.controls = True, stored_controls
            if not self._is_announced:
                self._announce()
            if replica.role == "warming_standby":
                self._rebalance_if_warm()

        try:
            if replica.role == "owner":
                await Owner(self._context, shard, store, self._inboxes, self._services, replica.busy).run(
                    self._assigned, on_ready
                )
            else:
                await Follower(self._context, shard, store, self._inboxes).stand_by(on_warm)
        except Damaged as error:
            store.damage = str(error)
        except REFUSALS as error:
            raise TrueupError(f"Kafka refused the work of {shard}: {error}") from None
        except errors.ProducerFenced:
            log.warning("%s: another worker has claimed it", shard)
        except (errors.KafkaError, TimeoutError) as error:
            log.warning("%s: starting again from the changelog, after %r", shard, error)

    def _announce(self) -> None:
        """A worker that owns nothing learns from its first warm standby whether trueup is enforcing."""
        replicas = sorted(self.replicas.values(), key=lambda replica: replica.role != "owner")
        controls = next((replica.controls for replica in replicas if replica.controls), None)
        if not self._assigned.is_set() or not all(replica.ready for replica in replicas):
            return
        if replicas and controls is None:
            return
        opening, self._is_announced = self._services.opening, True
        if opening.controls and not (opening.is_announced or self._has_warned):
            self._has_warned = True
            log.warning("This worker began no new prefix, so --shadow and --policy change nothing")
        mode = controls().mode(self._services.lookout.broker_time()).words if controls else _IDLE
        owned, standby = self._named("owner"), self._named("standby", "warming_standby")
        log.info("Ready: owns %s; standby for %s (%s)", owned, standby, printable(mode))

    def _named(self, *roles: Role) -> str:
        shards = sorted(shard for shard, replica in self.replicas.items() if replica.role in roles)
        return " ".join(map(str, shards)) or "nothing"
