"""What a running witness costs on a node with many processes. It needs root, and runs in the tests' box:

    python -m tests.support.box python -m benchmarks.witnessing

The processes are real, in real cgroups, four to a task, each with 20 open files and 4 KiB of environment. One task
is replaced each second. The witness has its default flags and sends to a real Kafka. Its cost is its own CPU time.
"""

import asyncio
import itertools
import os
import re
import tempfile
import time
import uuid
from collections import deque
from pathlib import Path

import click
import psutil

from benchmarks.table import Row
from tests.support.commands import open_log
from tests.support.processes import Processes, flags
from tests.witness.node import Node
from trueup.kafka.connection import Connection
from trueup.kafka.local import LocalBroker

PER_TASK = 4
_SCRIPT = (
    "; ".join(f"exec {number}</dev/null" for number in range(3, 20)) + "; " + "sleep 9000 & " * (PER_TASK - 1)
)
_FILLER = {f"VARIABLE_{number}": "x" * 70 for number in range(50)}


def marks(system, number):
    name = uuid.uuid4()
    return {
        "slurm": {
            "cgroup": f"/slurm/uid_0/job_{number}/step_0",
            "SLURM_JOB_ID": str(number),
            "SLURMD_NODENAME": "n1",
        },
        "nomad": {"cgroup": f"/nomad/{name}.main", "NOMAD_ALLOC_ID": str(name), "NOMAD_NAMESPACE": "team"},
        "kubernetes": {"cgroup": f"/kubepods/pod{name}/{name.hex * 2}"},
    }[system]


async def measure(connection, directory, system, processes, seconds):
    numbers = itertools.count(1)
    with Node(directory) as node, Processes(directory) as programs:

        def start():
            return node.start(
                "bash", "-c", _SCRIPT + "exec sleep 9000", **marks(system, next(numbers)), **_FILLER
            )

        tasks = deque(start() for _ in range(processes // PER_TASK))
        async with open_log(connection) as log:
            witness = programs.start("witness", system, "--node", "n1", *flags(connection))
            inventory = await log.heard("inventory")
            assert len(inventory["tasks"]) == len(tasks) and not inventory.get("partial"), inventory.get(
                "error"
            )
            process = psutil.Process(witness.pid)
            began, spent = time.monotonic(), sum(process.cpu_times()[:2])
            while time.monotonic() - began < seconds:
                await asyncio.sleep(1)
                os.killpg(tasks.popleft().pid, 9)
                tasks.append(start())
            share = (sum(process.cpu_times()[:2]) - spent) / (time.monotonic() - began)
            peak = (
                int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{witness.pid}/status").read_text())[1]) / 1024
            )
            assert log.find("status", state="lost"), "the witness reported no change"
    result = f"{share:.2%} of a core; {peak:.0f} MiB at most"
    return Row(
        f"{system}, {processes:,} processes", result, "Under 2% and 80 MiB", share < 0.02 and peak < 80
    )


@click.command(help=__doc__)
@click.argument("systems", nargs=-1, type=click.Choice(["kubernetes", "nomad", "slurm"]))
@click.option("--processes", default=2000, type=click.IntRange(PER_TASK))
@click.option(
    "--seconds", default=310, type=click.IntRange(15), help="For each system. The default spans an inventory."
)
def main(systems, processes, seconds):
    with tempfile.TemporaryDirectory(prefix="trueup-bench-") as scratch, LocalBroker(Path(scratch)) as broker:
        click.echo("| Node | Result | Target |\n|---|---|---|")
        for system in systems or ("kubernetes", "nomad", "slurm"):
            connection = Connection(broker.address, system)
            click.echo(asyncio.run(measure(connection, Path(scratch), system, processes, seconds)))


if __name__ == "__main__":
    main()
