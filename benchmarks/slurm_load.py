"""What one listing costs Slurm's controller, by its own sdiag, and what it costs the bridge.

Run it as root from the repository's root, as `python -m tests.support.box python -m benchmarks.slurm_load`.
"""

import asyncio
import os
import time
from types import SimpleNamespace

import click

from tests.bridges.live.scene import listed
from tests.bridges.live.slurm_cluster import SlurmCluster
from trueup.bridges.slurm.system import Slurm

ARRAY = 1000


async def measure(jobs, listings):
    slurm = SlurmCluster()
    await slurm.idle()
    await slurm.started()
    for _ in range(jobs // ARRAY):
        array = slurm.submit("true", "--hold", f"--array=1-{ARRAY}")
        # An element that is changed becomes a record of its own.
        slurm.run("scontrol", "update", f"JobId={array}_[2-{ARRAY}]", "Comment=apart")
    async with listed(system := Slurm()) as view:
        sink = SimpleNamespace(listed=lambda record: [update.apply() for update in view.read(record)])
        before, began, cpu = slurm.calls(), os.times(), time.process_time()
        for _ in range(listings):
            await system.list_all(sink)
        cpu, ended, after = time.process_time() - cpu, os.times(), slurm.calls()
        click.echo(f"For each listing of {view.summary()}:")
    for name, (count, microseconds) in after.items():
        earlier_count, earlier_time = before.get(name, (0, 0))
        if count > earlier_count:
            milliseconds = (microseconds - earlier_time) / listings / 1000
            click.echo(
                f"  {(count - earlier_count) / listings:g} {name}, {milliseconds:.1f} ms of the controller"
            )
    programs = sum(ended[2:4]) - sum(began[2:4])
    click.echo(
        f"  CPU: {cpu / listings:.2f} s in the bridge, {programs / listings:.2f} s in squeue and sinfo"
    )


@click.command(help=__doc__)
@click.option("--jobs", default=10_000, show_default=True)
@click.option("--listings", default=10, show_default=True)
def main(jobs, listings):
    asyncio.run(measure(jobs, listings))


if __name__ == "__main__":
    main()
