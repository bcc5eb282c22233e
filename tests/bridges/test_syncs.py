"""When a live bridge sends a sync. The system is scripted, since no real one lags on demand."""

from contextlib import asynccontextmanager, closing

from tests.bridges.test_nomad import RUNNING, allocation, frame
from tests.support.commands import in_background, open_log
from tests.support.waiting import eventually
from trueup.bridges.nomad.translation import NomadTranslation
from trueup.bridges.runtime import live
from trueup.bridges.runtime.node_memory import NodeMemory
from trueup.bridges.runtime.ownership import Ownership
from trueup.bridges.sdk.live import ClusterIdentity, System
from trueup.client.client import client_for


class Lagging(System):
    name = "a script"

    def __init__(self):
        self.behind, self.checks = True, 0

    @asynccontextmanager
    async def connect(self, epoch, patience):
        yield NomadTranslation(epoch, patience)

    async def identity(self):
        return ClusterIdentity("here")

    async def list_all(self, sink):
        for _, record in RUNNING:
            sink.listed(record)

    async def catch_up(self, sink):
        self.checks += 1
        if not self.behind:
            sink.changed(frame(9, *allocation("new", "run", "pending", 5)))
        return not self.behind


async def test_a_sync_waits_until_the_bridge_has_caught_up_and_sent_all_it_has(
    connection, tmp_path, monkeypatch
):
    monkeypatch.setattr(live, "_SYNC_SECONDS", 0.05)
    system, future_epoch = Lagging(), 10**14
    ownership = Ownership(tmp_path / "owner.db", connection, "script")
    with closing(NodeMemory(tmp_path / "nodes.db")) as memory, closing(ownership):
        memory.keep(future_epoch, [])
        async with open_log(connection) as log, client_for(connection) as client:
            sent, publish = [], client.publish
            monkeypatch.setattr(client, "publish", lambda *events: sent.extend(events) or publish(*events))
            async with in_background(live.LiveBridge(system, 0.0, memory, ownership, None).run(client)):
                await eventually(lambda: system.checks > 3, "some checks")
                assert "sync" not in [event.type for event in sent]
                system.behind = False
                sync = await log.heard("sync")

    before_sync = sent[: [event.type for event in sent].index("sync")]
    assert [event.task for event in before_sync if event.type == "intent"] == ["old", "new"]
    assert sync["epoch"] == future_epoch + 1, "the epoch rises even if the clock has gone back"
