import pytest

from tests.bridges.live.scene import Scene
from tests.bridges.live.slurm_cluster import SlurmCluster
from tests.support.commands import open_log


@pytest.fixture
async def scene(connection, trueup):
    async with open_log(connection) as log:
        yield Scene(connection, trueup, log)


@pytest.fixture(scope="module")
def slurm_cluster():
    return SlurmCluster()


@pytest.fixture
async def slurm(slurm_cluster, request):
    await slurm_cluster.idle(getattr(request, "param", "cgroup"))
    return slurm_cluster
