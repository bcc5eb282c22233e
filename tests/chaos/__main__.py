"""Run workers under load through faults, then audit them and count their commands."""

import asyncio
import logging
import shutil
import signal
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack, redirect_stdout
from itertools import islice
from pathlib import Path
from random import Random

import click
import orjson
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from tests.chaos.brokers import Cluster
from tests.chaos.disk import small_disk
from tests.chaos.faults import FAULTS, NEED_THREE_BROKERS, name_of, schedule
from tests.chaos.fleet import Fleet, Member
from tests.chaos.network import Network
from tests.chaos.scene import Scene
from tests.chaos.traffic import PARTITIONS, Traffic
from tests.chaos.verdict import Verdict
from tests.support.processes import Processes, flags
from tests.support.records import read_records
from trueup.kafka.connection import MAX_MESSAGE_BYTES, Connection
from trueup.kafka.topics import ensure_topics

# So that rebuilds meet a changelog that is being compacted.
CHANGELOG = {
    "cleanup.policy": "compact",
    "max.message.bytes": str(MAX_MESSAGE_BYTES),
    "segment.ms": "20000",
    "min.cleanable.dirty.ratio": "0.1",
}


async def prepare(connection):
    await ensure_topics(connection, PARTITIONS)
    changelogs = (connection.topics.events_changelog, connection.topics.cluster_changelog)
    async with connection.admin() as admin:
        await admin.alter_configs(
            [ConfigResource(ConfigResourceType.TOPIC, name, CHANGELOG) for name in changelogs]
        )


async def inflict(scene, plan):
    """Returns how long each fault took, by kind."""
    traffic, fleet, took = scene.traffic, scene.fleet, defaultdict(list)
    for member in fleet.members[:2]:
        member.start()
    await scene.commands_flow()
    first_began = time.monotonic()
    for number, (kind, fault) in enumerate(plan, 1):
        began = time.monotonic()
        click.echo(
            f"{time.strftime('%X')} {number}/{len(plan)} {kind} ({name_of(fault)})", err=True, nl=False
        )
        await fault(scene)
        await scene.commands_flow()
        took[kind].append(time.monotonic() - began)
        left = (time.monotonic() - first_began) / number * (len(plan) - number)
        click.echo(f": {took[kind][-1]:.1f} s; about {left / 60:.0f} min to go", err=True)
    traffic.calm_down()
    await fleet.until(lambda: not traffic.awaited, "the last commands")
    await scene.commands_flow()
    traffic.stop_everything()
    await fleet.until(lambda: not traffic.awaited, "a kill for every task that is left")
    return took


async def run(connection, cluster, network, fleet, directory, plan, seed, rate):
    await prepare(connection)
    async with (
        connection.producer(request_timeout_ms=180_000) as producer,
        connection.admin() as admin,
        connection.consumer(isolation_level="read_uncommitted") as consumer,
    ):
        traffic = Traffic(connection, producer, seed)
        scene = Scene(Random(seed), directory, cluster, network, fleet, traffic, connection, admin, consumer)
        try:
            async with asyncio.TaskGroup() as group:
                load = [group.create_task(traffic.run(rate)), group.create_task(traffic.obey())]
                took = await inflict(scene, plan)
                for task in load:
                    task.cancel()
        finally:
            for need in islice(traffic.awaited, 10):
                click.echo(f"still awaited: {need}", err=True)
    return await judge(connection, fleet, traffic, took, directory)


async def judge(connection, fleet, traffic, took, directory):
    topics = connection.topics
    published = [await read_records(connection, topic) for topic in (topics.actions, topics.dead_letters)]
    verdict = Verdict(traffic, *published)
    wrong = verdict.wrong
    with redirect_stdout(None), Processes(directory) as processes:
        audit = await processes.run("audit", *flags(connection), "--json", timeout=1800)
    if audit.returncode:
        wrong.append(f"the audit exited {audit.returncode}:\n{audit.stdout[-3000:]}{audit.stderr[-3000:]}")
    if "Traceback" in fleet.logs():
        wrong.append("a worker logged a traceback")
    for kind in sorted(took, key=list(FAULTS).index):
        click.echo(f"{len(took[kind]):4} {kind:22} the longest took {max(took[kind]):4.1f} s")
    faults = sum(map(len, took.values()))
    click.echo(f"{faults} faults, {traffic.sent} events, {len(traffic.needed)} needed commands")
    if traffic.pauses:
        click.echo(f"The longest time from a pause to a command that it covers: {verdict.slowest_stop:.3f} s")
    if not wrong:
        summary = orjson.loads(audit.stdout.splitlines()[-1])
        click.echo(f"Each came exactly once, and no other: none of {traffic.withdrawn} withdrawn kills.")
        click.echo(f"The audit of {summary['records']} records is {summary['verdict']}.")
    return wrong


@click.command(help=__doc__)
@click.option("--faults", default=200)
@click.option(
    "--seed", default=1, help="It fixes the faults and their order; timing still differs between runs."
)
@click.option(
    "--kind", "kinds", multiple=True, type=click.Choice(list(FAULTS)), help="Only these. May be repeated."
)
@click.option("--rate", default=20, help="Things that go wrong in the cluster each second.")
@click.option("--one-broker", is_flag=True, help="Start sooner, and leave out the faults that need three.")
def main(faults, seed, kinds, rate, one_broker):
    kinds = [kind for kind in kinds or FAULTS if not (one_broker and kind in NEED_THREE_BROKERS)]
    if not kinds:
        raise click.UsageError("those faults need three brokers")
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    directory = Path(tempfile.mkdtemp(prefix="trueup-chaos-"))
    click.echo(f"Seed {seed}. The logs are in {directory}, and stay there if the run fails.", err=True)
    plan, network = list(islice(schedule(kinds, Random(seed)), faults)), Network()
    with ExitStack() as stack:
        cluster = Cluster(1 if one_broker else 3, directory, network, clocks="clock step" in kinds)
        connection = Connection(stack.enter_context(cluster).addresses)
        disks = {name: stack.enter_context(small_disk(directory / name)) for name in "abc"}
        fleet = Fleet([Member(name, disk, connection, directory) for name, disk in disks.items()])
        stack.callback(fleet.end)
        wrong = asyncio.run(run(connection, cluster, network, fleet, directory, plan, seed, rate))
    if wrong:
        sys.exit("\n".join([f"{len(wrong)} things are wrong:", *wrong[:30]]))
    shutil.rmtree(directory)


if __name__ == "__main__":
    main()
