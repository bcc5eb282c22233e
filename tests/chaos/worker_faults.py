"""Faults of a worker, its group and its disk."""

import asyncio
import shutil
import signal

from tests.chaos.disk import filled
from tests.chaos.fleet import PATIENCE_SECONDS, SESSION_SECONDS
from tests.support.waiting import eventually


async def kill(scene):
    (await scene.victim()).start()


async def kill_in_takeover(scene):
    """A second worker dies about when it takes the first one's shards."""
    first = await scene.victim()
    await asyncio.sleep(SESSION_SECONDS + scene.dice.uniform(-0.5, 1))
    second = scene.dice.choice(scene.fleet.running)
    await second.stop(signal.SIGKILL)
    first.start()
    second.start()


async def kill_all(scene):
    members = scene.fleet.running
    await asyncio.gather(*(member.stop(signal.SIGKILL) for member in members))
    for member in members:
        member.start()


async def freeze(scene):
    member = await scene.fleet.owner(scene.dice)
    await asyncio.sleep(scene.dice.random() / 2)
    member.process.signal(signal.SIGSTOP)
    await _thaw_once_replaced(scene, member)


async def _thaw_once_replaced(scene, member):
    await scene.replaced(member)
    member.process.signal(signal.SIGCONT)


async def at_step(step, deed, scene):
    member = await scene.fleet.owner(scene.dice)
    member.set_trap(step, deed)
    await eventually(lambda: not member.trap.exists(), f"{member.name} to reach the step", PATIENCE_SECONDS)
    if deed == "kill":
        assert await member.ended() == -signal.SIGKILL
        member.start()
    elif deed == "freeze":
        await _thaw_once_replaced(scene, member)


async def join(scene):
    if len(scene.fleet.running) == len(scene.fleet.members):
        await leave(scene)
    member = scene.dice.choice([each for each in scene.fleet.members if not each.process])
    member.start()
    await scene.fleet.until(lambda: member.owned, "the new worker to get its share")


async def leave(scene):
    if len(scene.fleet.running) <= 2:
        await join(scene)
    await scene.victim(signal.SIGTERM)


async def _alone(scene, member):
    """Make it depend on its own disk, where otherwise a standby would hide what is wrong with that."""
    await scene.fleet.all_ready()
    others = scene.fleet.running
    await asyncio.gather(*(other.stop(signal.SIGTERM) for other in others))
    member.start()
    await scene.commands_flow()
    for other in others:
        other.start()


async def wipe(scene):
    member = await scene.victim()
    shutil.rmtree(member.data)
    await _alone(scene, member)


async def restore_backup(scene):
    """The backup is copied while the worker runs, so it may be torn as well as old."""
    member = await scene.fleet.owner(scene.dice)
    backup = scene.directory / "backup"
    await (
        await asyncio.create_subprocess_exec(
            "cp", "-r", member.data, backup, stderr=asyncio.subprocess.DEVNULL
        )
    ).wait()
    await scene.commands_flow()
    await member.stop(signal.SIGKILL)
    shutil.rmtree(member.data)
    shutil.move(backup, member.data)
    await _alone(scene, member)


async def damage(scene):
    member, dice = await scene.victim(), scene.dice
    for store in sorted(member.state.glob("*.db")):
        kind = dice.choice(["*.sst", "*.log", "MANIFEST-*", "CURRENT"])
        for path in sorted(store.glob(kind))[:1]:
            content = path.read_bytes()
            at = int(dice.random() * len(content))
            harmed = dice.choice([None, content[:at], content[:at] + dice.randbytes(8) + content[at + 8 :]])
            path.unlink() if harmed is None else path.write_bytes(harmed)
    await _alone(scene, member)


async def fill_disk(scene):
    member = await scene.fleet.owner(scene.dice)
    with filled(member.disk):
        assert await member.ended() == 2
        assert "No space left" in member.lives[-1].stderr.splitlines()[-1]
        # A supervisor starts it again before anyone has made room.
        member.start()
        assert await member.ended() == 2
        await scene.commands_flow()
    member.start()
