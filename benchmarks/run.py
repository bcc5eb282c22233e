"""Measure trueup beside its first release on a local Kafka, and print the table of docs/internals/performance.md.

With no MEASURES, all are run. Afterwards every topic that this release wrote is audited, and a difference
from the replay fails the run.
"""

import asyncio
import logging
import os
import platform
import tempfile
import time
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path

import click
import psutil
from against_peers import against_peers
from answering import answers
from at_a_million import growth, idle, memory, rebuild, replay, retention
from auditing import audit, checkpoint
from bridging import custom_bridge
from changing import policy, shadow, storm
from cluster import Bench
from in_service import cluster_stage, failover, latency, second_worker, traffic
from stopping import pause
from table import HEADER
from with_witnesses import witnesses

from tests.support.released import checkout
from trueup import compiled
from trueup.kafka.distribution import KAFKA_VERSION

# Those of one stage share a cluster. What rewrites many rows comes last, since it lengthens a rebuild.
STAGES = [
    {"latency": latency, "bridge": custom_bridge, "second-worker": second_worker, "failover": failover},
    {"answers": answers, "traffic": traffic, "cluster-stage": cluster_stage, "audit": audit},
    {
        "growth": growth,
        "memory": memory,
        "idle": idle,
        "rebuild": rebuild,
        "checkpoint": checkpoint,
        "shadow": shadow,
        "policy": policy,
        "storm": storm,
    },
    {
        "witnesses": witnesses,
        "retention": retention,
        "one-job": partial(growth, shape="one"),
        "pause": pause,
        "replay": replay,
    },
]
NAMES = ["peers", *(name for stage in STAGES for name in stage)]
# The first release has no bridge of this kind and no pause that stops. `shadow` costs it what `policy` does.
COMPARED = {
    "latency",
    "answers",
    "cluster-stage",
    "audit",
    "growth",
    "memory",
    "idle",
    "policy",
    "rebuild",
    "storm",
}


async def rows_of(bench, measures):
    rows = {}
    for measure in measures:
        async for row in measure(bench):
            click.echo(f"{'The first release: ' * bool(bench.release)}{row.measure}: {row.result}", err=True)
            rows[row.measure] = row
    bench.rest()
    return rows


async def measure(directory, names, scale, runs, alone):
    began, load = time.monotonic(), os.getloadavg()[0]
    async with Bench.open(directory, scale, runs) as bench, AsyncExitStack() as stack:
        released = bench.running(checkout())
        stack.callback(released.rest)
        click.echo(HEADER)
        if "peers" in names:
            async for now, then in against_peers(bench, released):
                click.echo(now.beside(then))
            released.rest()
        for stage in STAGES:
            rows = await rows_of(bench, [stage[name] for name in stage if name in names])
            compared = [stage[name] for name in stage if name in names and name in COMPARED and not alone]
            earlier = await rows_of(released, compared)
            for row in rows.values():
                click.echo(row.beside(earlier.get(row.measure)))
        matched = await bench.audit()
    click.echo(
        f"\nA spread is of {runs} runs. All {matched:,} commands matched the replay. "
        f"{os.cpu_count()} cores ({platform.machine()}) with a load of {load:.1f} beforehand, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, Python {platform.python_version()}, "
        f"the {'plain' if compiled.why_plain() else 'compiled'} core, Apache Kafka {KAFKA_VERSION}; "
        f"{(time.monotonic() - began) / 60:.0f} minutes in all."
    )


@click.command(help=__doc__)
@click.argument("measures", nargs=-1, type=click.Choice(NAMES))
@click.option(
    "--scale", default=1.0, type=click.FloatRange(0.01), help="Multiplies the numbers of tasks and events."
)
@click.option("--runs", default=3, type=click.IntRange(1, 10))
@click.option("--alone", is_flag=True, help="Leave out the first release, except against the peers.")
def main(measures, scale, runs, alone):
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)
    names = measures or NAMES
    with tempfile.TemporaryDirectory(prefix="trueup-bench-") as scratch:
        asyncio.run(measure(Path(scratch), names, scale, runs, alone))


if __name__ == "__main__":
    main()
