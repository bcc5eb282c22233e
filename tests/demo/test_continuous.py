import re

import pytest

from tests.dashboard.serving import state_when
from tests.demo.test_demo import processes_in
from tests.operate.site import SYNC, Site
from tests.support.processes import flags
from tests.support.waiting import eventually

# The five failures have a test of their own.
HURRIED = """
from trueup.cli.main import main
from trueup.demo import continuous, failures

failures.FAILURES.clear()
continuous.POLICY = continuous.POLICY.model_copy(update={"grace": 1})
continuous._FAILURE_SECONDS = 1
main()
"""


@pytest.mark.kafka
async def test_it_stays_up_serves_the_dashboard_and_has_new_failures_fixed(trueup, scratch):
    demo = trueup.start("demo", "--stay", "--port", 0, program=("-c", HURRIED), env={"TMPDIR": str(scratch)})
    url = (await eventually(lambda: re.search(r"watch +(http://127.0.0.1:\d+/)", demo.stdout), timeout=120))[
        1
    ]

    await state_when(url, lambda s: {"place", "requeue"} <= {c["action"] for c in s["commands"]["rows"]})

    assert await demo.stop() == 0
    assert (processes_in(scratch), list(scratch.iterdir())) == ([], [])


async def test_its_cluster_runs_on_given_workers_and_can_come_back(connection, trueup, scratch):
    site, ready = Site(connection, trueup), scratch / "trueup-demo.ready"
    call = ["demo", "--cluster-only", *flags(connection), "-X", 'client.id=a "b"']
    demo = trueup.start(*call, env={"TMPDIR": str(scratch)})
    await site.start_worker()
    await site.status(lambda s: s["nodes"]["up"] == 3 and s["tasks"]["agreed"] >= 3)
    assert ready.exists()
    assert {"sleep", "java"} & set(processes_in(scratch)) == {"sleep"}
    assert await demo.stop() == 0
    assert (processes_in(scratch), list(scratch.iterdir())) == ([], [])

    again = trueup.start(*call, env={"TMPDIR": str(scratch)})
    await eventually(ready.exists)
    assert await again.stop() == 0


async def test_it_refuses_a_prefix_that_a_scheduler_uses(connection, trueup):
    site = await Site(connection, trueup).create()
    await site.send(SYNC)
    refused = await trueup.run("demo", "--cluster-only", *flags(connection))
    assert (refused.returncode, "is in use" in refused.stderr) == (2, True)
    assert (await site.status())["partitions"][0]["lag"] == 1
    assert "give --cluster-only" in (await site.cli("demo")).err
