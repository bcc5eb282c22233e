"""A cluster that stays up, with a small failure every few seconds. It checks nothing, so you may interfere."""

import asyncio
import itertools
import random
import secrets
from contextlib import suppress
from typing import NoReturn

import psutil

from trueup.demo.cluster import Cluster, Failed
from trueup.messages import Policy

# Slow enough that a failure can be seen on the dashboard before it is fixed.
POLICY = Policy(grace=6, inventory_every=30, backoff=2, max_backoff=4, task_retention=600)
NODES = {"n1": (), "n2": (), "n3": ("gpu=yes",)}

_COUNTS = {"shop/frontend": 4, "shop/checkout": 2, "search": 3}
_PROTECTED = "database"
_FAILURE_SECONDS = 4.0
_MOST_STRAYS = 2


async def define_jobs(cluster: Cluster) -> None:
    await cluster.client.publish(POLICY)
    for job, count in _COUNTS.items():
        cluster.define(job, count=count)
    cluster.define(_PROTECTED, count=1, policy={"protect": True, "at_most_one": True})
    cluster.define("trainer")
    cluster.define_group("gpus", "trainer", "gpu=yes")


async def cause_failures(cluster: Cluster) -> NoReturn:
    for failure in itertools.cycle((_stray, _crash, _resize, _protected_stray, _crash)):
        await asyncio.sleep(_FAILURE_SECONDS)
        if ended := cluster.machine.ended_program():
            raise Failed(ended)
        await failure(cluster, random.choice(list(_COUNTS)))
    raise AssertionError("a cycle has no end")


async def _stray(cluster: Cluster, job: str, most: int = _MOST_STRAYS) -> None:
    # While trueup is paused, or withholds the kill, they must not pile up.
    if sum(each.task.startswith("stray-") for each in cluster.machine.tasks(job)) < most:
        await cluster.send_launch(job, f"stray-{secrets.token_hex(2)}", random.choice(list(NODES)))


async def _protected_stray(cluster: Cluster, _job: str) -> None:
    await _stray(cluster, _PROTECTED, most=1)


async def _crash(cluster: Cluster, job: str) -> None:
    if running := cluster.machine.tasks(job):
        with suppress(psutil.NoSuchProcess):
            random.choice(running).process.kill()


async def _resize(cluster: Cluster, job: str) -> None:
    cluster.define(job, count=_COUNTS[job] + random.choice((-1, 1)))
