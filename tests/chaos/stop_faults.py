"""Times at which trueup must send nothing: pauses, and backlogs that withdraw what they first call for."""

import asyncio
import signal
from contextlib import asynccontextmanager

import orjson

from tests.chaos.traffic import BEAT


@asynccontextmanager
async def _paused(scene, jobs="*"):
    await scene.traffic.pause(jobs)
    witnesses = scene.traffic.witnesses()
    yield
    await scene.journal_is_read()
    await scene.traffic.resume()
    await scene.arrived(witnesses, "the commands that the pause withheld")


async def pause(jobs, scene):
    async with _paused(scene, jobs):
        # Long enough for doubts to be confirmed, and for a late command to count as late.
        await asyncio.sleep(1.5)


async def pause_and_kill(scene):
    async with _paused(scene):
        (await scene.victim()).start()


async def pause_behind_backlog(scene):
    """The workers start after the pause, and have much to read before they come to it."""
    async with _away("killed", scene):
        waiting = scene.traffic.witnesses(100)
        await scene.traffic.flushed()
        await scene.traffic.pause("*", also_holds=waiting)
    await scene.journal_is_read()
    await scene.traffic.resume()
    await scene.arrived(waiting, "the commands that the pause withheld")


async def pause_behind_transaction(scene):
    """Someone's open transaction hides the pause from a reader of committed records."""
    async with scene.connection.producer(transactional_id="hung") as hung:
        await hung.begin_transaction()
        await hung.send_and_wait(scene.connection.topics.cluster, orjson.dumps(BEAT), partition=0)
        async with _paused(scene):
            await scene.journal_is_read()
            await hung.abort_transaction()


async def outage(how, scene):
    async with _away(how, scene):
        await scene.traffic.change_of_mind()


@asynccontextmanager
async def _away(how, scene):
    await scene.fleet.all_ready()
    members = scene.fleet.running
    if how == "cut off":
        with scene.network.cut({member.process.pid: scene.cluster.brokers for member in members}):
            yield
    elif how == "frozen":
        for member in members:
            member.process.signal(signal.SIGSTOP)
        yield
        for member in members:
            member.process.signal(signal.SIGCONT)
    else:
        number = signal.SIGKILL if how == "killed" else signal.SIGTERM
        await asyncio.gather(*(member.stop(number) for member in members))
        yield
        for member in members:
            member.start()
