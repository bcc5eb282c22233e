"""Both bridges beside quiet servers, for longer than Nomad's keep-alive. QUIET_SECONDS=600 gives the long form."""

import asyncio
import os

import pytest

from tests.bridges.live.kubelets import Kubelets
from tests.bridges.live.nomad_cluster import NomadCluster
from tests.bridges.live.scene import Scene
from tests.bridges.live.test_nomad import Namespace
from tests.support.commands import open_log
from tests.support.kubernetes import ApiServer
from trueup.kafka.connection import Connection

SECONDS = float(os.environ.get("QUIET_SECONDS", 35))

pytestmark = [pytest.mark.live, pytest.mark.timeout(SECONDS + 300)]


async def test_a_quiet_cluster_gives_no_warning_and_no_second_listing(scene, trueup, tmp_path_factory):
    second = Connection(scene.connection.brokers, f"{scene.connection.prefix}k")
    with (
        NomadCluster(tmp_path_factory.mktemp("nomad")) as agents,
        ApiServer(tmp_path_factory.mktemp("api")) as server,
    ):
        nomad, kubelets = Namespace(agents), Kubelets(server)
        await nomad.run("web", script=f"exec sleep {SECONDS + 300:.0f}")
        kubelets.run_pod("web", kubelets.add_node())
        async with open_log(second) as log:
            other = Scene(second, trueup, log)
            bridges = {
                scene: await scene.bridge("nomad", env=nomad.reader),
                other: await other.bridge("kubernetes", "--kubeconfig", server.kubeconfig("admin")),
            }
            await asyncio.sleep(SECONDS)
            for each, bridge in bridges.items():
                await each.synced()
                assert len(bridge.stderr.splitlines()) == 1, bridge.stderr
                assert len({sync["epoch"] for sync in each.log.find("sync")}) == 1
                assert (await bridge.stop(), bridge.stdout) == (0, "")
