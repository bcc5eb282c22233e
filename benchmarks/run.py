"""Measure trueup on a local Kafka, and print the table of docs/internals/performance.md. With no MEASURES, all are run.

Afterwards every topic that a worker wrote is audited, and a difference from the replay fails the run.
"""

import asyncio
import logging
import os
import platform
import tempfile
import time
from pathlib import Path

import click
import psutil
from against_peers import against_peers
from at_a_million import growth, idle, memory, rebuild, replay, storm
from auditing import audit, checkpoint
from bridging import custom_bridge
from cluster import Bench
from in_service import cluster_stage, failover, latency, second_worker, traffic
from stopping import pause
from table import HEADER

from trueup.kafka.distribution import KAFKA_VERSION

# In this order, those that share a cluster follow one another, and a storm comes last to the cluster that it wrecks.
MEASURES = {
    "peers": against_peers,
    "latency": latency,
    "bridge": custom_bridge,
    "second-worker": second_worker,
    "failover": failover,
    "growth": growth,
    "memory": memory,
    "checkpoint": checkpoint,
    "idle": idle,
    "rebuild": rebuild,
    "storm": storm,
    "pause": pause,
    "replay": replay,
    "traffic": traffic,
    "cluster-stage": cluster_stage,
    "audit": audit,
}


async def measure(directory, names, scale, runs):
    began, load = time.monotonic(), os.getloadavg()[0]
    async with Bench.open(directory, scale, runs) as bench:
        click.echo(HEADER)
        for name in names:
            async for row in MEASURES[name](bench):
                click.echo(row)
        matched = await bench.audit()
    click.echo(
        f"\nEach figure is of {runs} runs. All {matched:,} commands matched the replay. "
        f"{os.cpu_count()} cores ({platform.machine()}) with a load of {load:.1f} beforehand, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, Python {platform.python_version()}, "
        f"Apache Kafka {KAFKA_VERSION}; {(time.monotonic() - began) / 60:.0f} minutes in all."
    )


@click.command(help=__doc__)
@click.argument("measures", nargs=-1, type=click.Choice(list(MEASURES)))
@click.option(
    "--scale", default=1.0, type=click.FloatRange(0.01), help="Multiplies the numbers of tasks and events."
)
@click.option("--runs", default=3, type=click.IntRange(1, 10))
def main(measures, scale, runs):
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)
    names = [name for name in MEASURES if name in measures or not measures]
    with tempfile.TemporaryDirectory(prefix="trueup-bench-") as scratch:
        asyncio.run(measure(Path(scratch), names, scale, runs))


if __name__ == "__main__":
    main()
