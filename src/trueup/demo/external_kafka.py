"""The continuous demo on an external Kafka, with workers that already run."""

import asyncio
import logging
import tempfile
from pathlib import Path

import click
from aiokafka.admin import NewTopic
from aiokafka.errors import TopicAlreadyExistsError, for_code

from trueup.client.client import client_for
from trueup.demo import continuous
from trueup.demo.cluster import Cluster
from trueup.demo.machine import Machine
from trueup.dispatch.announcing import ensure_launch_topic
from trueup.errors import TrueupError
from trueup.kafka.connection import Connection
from trueup.kafka.headers import SIGNATURE
from trueup.kafka.topics import partition_counts
from trueup.log.reading import read_record
from trueup.messages import Start, Tick, printable
from trueup.operate.link import Link, open_link

log = logging.getLogger(__name__)

_READY_FILE = "trueup-demo.ready"
_RETRY_SECONDS = 1.0


async def run_on_external_kafka(machine: Machine) -> None:
    """Until cancelled."""
    connection, ready = machine.connection, Path(tempfile.gettempdir()) / _READY_FILE
    try:
        ready.unlink(missing_ok=True)
    except OSError as error:
        raise TrueupError(f"cannot remove {ready}: {error.strerror}; set TMPDIR") from None
    await _wait_for_topics(connection)
    async with open_link(connection) as link:
        await _claim(link)
    await ensure_launch_topic(connection)
    async with client_for(connection) as client:
        cluster = Cluster(machine, client)
        await continuous.define_jobs(cluster)
        cluster.start_dispatcher(sync_seconds=1)
        for node, labels in continuous.NODES.items():
            cluster.start_agent(node, *labels)
        click.echo("The demo cluster is running, with a failure every few seconds. Ctrl-C stops it.")
        ready.touch(exist_ok=False)
        try:
            await continuous.cause_failures(cluster)
        finally:
            ready.unlink(missing_ok=True)


async def _wait_for_topics(connection: Connection) -> None:
    complaint = None
    while True:
        try:
            async with open_link(connection) as link:
                return link.require(link.topics.actions)
        except TrueupError as error:
            if str(error) != complaint:
                complaint = str(error)
                log.warning("%s; trying again", printable(complaint))
        await asyncio.sleep(_RETRY_SECONDS)


async def _claim(link: Link) -> None:
    """The demo's epoch would wipe out a real scheduler's records, and its policy would then have their tasks killed.

    So it runs only under a prefix that was unused when a demo first came. An empty topic remembers that.
    """
    prefix = link.connection.prefix
    marker = f"{prefix}.demo"
    if marker in await partition_counts(link.admin):
        return
    if await _is_in_use(link):
        raise TrueupError(
            f"the prefix {prefix} is in use, and the demo would replace its scheduler and its policy: "
            "run a worker under another --prefix, and give the demo that"
        )
    replicas = min(3, len((await link.admin.describe_cluster())["brokers"]))
    for _, code, message in (await link.admin.create_topics([NewTopic(marker, 1, replicas)])).topic_errors:
        if code and for_code(code) is not TopicAlreadyExistsError:
            raise TrueupError(f"cannot create the topic {marker}: {message or for_code(code).__name__}")


async def _is_in_use(link: Link) -> bool:
    sources = [*map(link.source, link.shards)]
    if any((await link.starts(sources)).values()):
        return True
    for source in sources:
        async for records in link.read(source):
            unsigned = (each for each in records if SIGNATURE not in dict(each.headers))
            if not all(isinstance(read_record(r.value, r.headers)[0], Start | Tick) for r in unsigned):
                return True
    return False
