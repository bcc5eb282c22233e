"""Real Celery workers on a real Redis, set up as the guide says."""

import json
import pickle
from base64 import b64encode
from contextlib import closing
from fractions import Fraction
from signal import SIGCONT, SIGSTOP, SIGTERM

import psutil
import pytest

from tests.bridges.live.celery_site import OPTIONS, Site
from tests.bridges.replays import SECRET
from tests.support.records import read_json, read_records
from tests.support.servers import free_ports
from tests.support.waiting import eventually

pytestmark = [pytest.mark.live, pytest.mark.boxed("redis-server")]
WHERE = ["--transport-options", json.dumps(OPTIONS)]


@pytest.fixture
def site(tmp_path, trueup):
    with closing(Site(tmp_path, trueup)) as running:
        yield running


def bridge_for(scene, site, *flags):
    env = {"CELERY_BROKER_URL": site.url}
    return scene.bridge("celery", *WHERE, "--every", 0, "--patience", "1s", *flags, env=env)


async def outlast_every_wait(scene):
    await scene.synced()
    await scene.synced()


async def corrected(scene):
    return sorted({(each["action"], each["task"].partition("/")[0]) for each in await scene.corrections()})


async def test_healthy_work_gives_no_command(scene, site):
    plain, leaving = (
        site.worker("plain", "-c", 2, "--prefetch-multiplier", 8),
        site.worker("leaving", "-c", 1),
    )
    site.worker("solo", "--pool", "solo")
    scaling = site.worker("scaling", "--autoscale", "2,1")
    site.send("eta", "plain", countdown=3600)
    site.send("retry", "plain", kwargs={"retry_in": 2})
    for name in ("long", "prefetched"):
        site.send(name, "plain")
    for name in ("limited-1", "limited-2", "limited-3"):
        site.send(name, "leaving" if name == "limited-3" else "plain", "limited")
    for name, queue in {"last": "leaving", "alone": "solo", "up-1": "scaling", "up-2": "scaling"}.items():
        site.send(name, queue)
    await scene.worker()
    await bridge_for(scene, site, "--apply")
    for name in ("long", "last", "alone", "up-1", "up-2"):
        await site.noted(name, "start")
    await scene.log.heard("status", state="running", job="work", times=4)

    leaving.signal(SIGTERM)
    site.let_go("up-2", "prefetched")
    await site.noted("up-2", "start", "end")
    # Celery's own shrinking comes 30 s after its growing.
    site.app.control.autoscale(1, 1, destination=["scaling@box"])
    await eventually(lambda: len(psutil.Process(scaling.pid).children()) == 1, "the pool to scale in")
    await site.noted("retry", "start", "start")
    await outlast_every_wait(scene)
    assert "Warm shutdown" in leaving.stdout and leaving.returncode is None

    site.let_go("last", "alone", "up-1", "long", "retry")
    assert await leaving.wait() == 0
    await site.noted("alone", "start", "end")
    await scene.log.heard("node", state="gone")
    await outlast_every_wait(scene)

    assert await read_json(scene.connection, scene.connection.topics.actions) == []
    assert {finding["kind"] for finding in await scene.findings()} <= {"node_unknown", "node_down"}
    assert [site.notes(name) for name in ("last", "long", "up-1")] == [["start", "end"]] * 3
    assert (site.notes("eta"), site.notes("limited-2"), plain.returncode) == ([], [], None)


async def test_a_killed_workers_tasks_run_again_once_and_revoked_ones_stop(scene, site):
    doomed = site.worker("w", "-c", 4)
    site.worker("spare", "--pool", "solo")
    site.send("eta", "w", countdown=3600)
    site.send("revoked-early", "w", "early")
    site.send(
        "running",
        "w",
        priority=5,
        link=site.app.signature("work", ("next", SECRET), immutable=True, queue="w"),
    )
    for name in ("revoked", "revoked-late"):
        site.send(name, "w")
    await scene.worker()
    watching = await bridge_for(scene, site)
    await site.noted("revoked-late", "start")

    site.app.control.revoke(["revoked", "revoked-early"])
    await scene.printed(watching, result="would", detail="terminate revoked on w@box with SIGKILL")
    pool = psutil.Process(doomed.pid).children()
    assert len(pool) == 4
    await watching.stop()
    bridge = await bridge_for(scene, site, "--apply")
    await eventually(lambda: sum(each.is_running() for each in pool) == 2, "the revoked tasks to end")
    await scene.found(kind="acks_early", job="early")

    for name in ("second", "third", "prefetched"):
        site.send(name, "w")
    await site.noted("third", "start")
    await eventually(lambda: site.app.control.revoke("revoked-late", destination=["spare@box"], reply=True))
    await scene.printed(bridge, result="refused", detail="w@box does not have it as revoked")
    site.kill(doomed)
    # It comes back under the same name, as a supervisor would have it.
    site.worker("w", "-c", 4)
    site.let_go(
        "running", "next", "second", "third", "prefetched", "revoked", "revoked-early", "revoked-late"
    )
    for name in ("running", "second", "third"):
        await site.noted(name, "start", "start", "end")
    await site.noted("next", "start", "end")
    await scene.printed(bridge, action="finalize", result="done")
    await scene.printed(bridge, result="done", detail="put eta back in the queue w")
    await outlast_every_wait(scene)

    assert await corrected(scene) == sorted(
        [
            ("kill", "revoked"),
            ("kill", "revoked-early"),
            ("kill", "revoked-late"),
            ("finalize", "revoked-late"),
        ]
        + [("requeue", name) for name in ("running", "second", "third", "prefetched", "eta")]
    )
    assert site.notes("running") == ["start", "start", "end"] and site.notes("prefetched") == ["start", "end"]
    assert [site.notes(name) for name in ("revoked", "revoked-early", "revoked-late")] == [["start"]] * 3
    # Only the ETA is left for the visibility timeout to find.
    assert (site.unacknowledged, site.notes("eta")) == (1, [])
    for topic in (scene.connection.topics.events, scene.connection.topics.cluster):
        assert SECRET not in repr(await read_records(scene.connection, topic))
    assert SECRET not in bridge.stdout + bridge.stderr


async def test_a_frozen_worker_is_waited_for_and_one_that_died_unseen_or_was_cut_off_is_not(
    scene, site, trueup
):
    frozen, unseen = site.worker("frozen", "-c", 1), site.worker("unseen", "-c", 1)
    (port,) = free_ports(1)
    async with site.link(port) as url:
        cut = site.worker("cut", "-c", 1, url=url)
        for name in ("frozen", "unseen", "cut"):
            site.send(name, name)
        await scene.worker()
        for name in ("frozen", "unseen", "cut"):
            await site.noted(name, "start")
        site.kill(unseen)
        check = await trueup.run("check", "celery", "--broker-url", site.url, *WHERE)
        assert check.returncode == 1 and "unseen/" in check.stdout and "frozen/" not in check.stdout

        # With no memory of who held what, the silent worker may have either message.
        frozen.signal(SIGSTOP)
        bridge = await bridge_for(scene, site, "--apply")
        await scene.synced()
        assert await corrected(scene) == []
    await scene.printed(bridge, result="done", detail="put cut back in the queue cut")
    assert await corrected(scene) == [("requeue", "cut")]

    frozen.signal(SIGCONT)
    await scene.printed(bridge, result="done", detail="put unseen back in the queue unseen")
    async with site.link(port):
        site.app.control.add_consumer("unseen", destination=["frozen@box"])
        await site.noted("cut", "start", "start")
        site.let_go("frozen", "unseen", "cut")
        await site.noted("unseen", "start", "start", "end")
        await site.noted("cut", "start", "start", "end")
        assert await cut.stop() == 0
    assert site.notes("frozen") == ["start", "end"]
    assert (site.unacknowledged, site.redis.llen("shop:cut")) == (0, 0)
    assert await corrected(scene) == [("requeue", "cut"), ("requeue", "unseen")]


async def test_a_worker_that_accepts_pickle_is_not_asked_what_would_break_it(site, trueup):
    worker = site.worker("w", "-c", 1, pickle="yes")
    site.send("waiting", "w", countdown=3600, kwargs={"retry_in": Fraction(1, 3)}, serializer="pickle")
    site.send("running", "w")
    await site.noted("running", "start")
    await eventually(lambda: site.app.control.revoke("running", reply=True))

    check = await trueup.run("check", "celery", "--broker-url", site.url, *WHERE)
    assert "running/" in check.stdout and "waiting/" not in check.stdout
    assert "could not check all that w@box holds" in check.stdout
    assert "Control command error" not in worker.stderr
    await eventually(site.app.control.ping)


class Touch:
    def __reduce__(self):
        return open, ("unpickled", "w")


async def test_what_it_cannot_read_or_trust_is_named(site, trueup, tmp_path):
    def check(url=site.url):
        return trueup.run("check", "celery", "--broker-url", url, *WHERE)

    body = b64encode(pickle.dumps(Touch())).decode()
    pickled = {
        "body": body,
        "content-type": "application/x-python-serialize",
        "headers": {"id": "p", "task": "work"},
    }
    site.redis.hset("shop:unacked", mapping={"a": json.dumps([pickled, "", "q"]), "b": "not JSON"})
    site.redis.zadd("shop:unacked_index", {"a": 1, "b": 1})
    result = await check()
    assert (
        result.returncode == 0
        and "1 unacknowledged message that cannot be read" in result.stdout + result.stderr
    )
    assert site.unacknowledged == 2 and not (tmp_path / "unpickled").exists()

    result = await check(site.url.replace(SECRET, f"{SECRET}-wrong"))
    assert result.returncode == 2 and "password" in result.stderr and SECRET not in result.stderr
    site.redis.config_set("timeout", 300)
    result = await check()
    assert result.returncode == 2 and "set its `timeout` to 0" in result.stderr
