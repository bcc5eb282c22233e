"""Runs the demo, and cleans up however it ends."""

import asyncio
import logging
import shutil
import signal
import socket
import tempfile
import time
from collections.abc import Callable, Coroutine
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click

from trueup.client.client import client_for
from trueup.client.service import first_to_end, hide_kafka_logs
from trueup.dashboard.server import address_of, serve
from trueup.demo import continuous
from trueup.demo.auditing import audit_itself
from trueup.demo.cluster import PARTITIONS, Cluster, Failed
from trueup.demo.external_kafka import run_on_external_kafka
from trueup.demo.failures import FAILURES
from trueup.demo.machine import Machine
from trueup.demo.scene import Scene, say
from trueup.dispatch.announcing import ensure_launch_topic
from trueup.errors import TrueupError
from trueup.kafka.connection import Connection
from trueup.kafka.local import LocalBroker
from trueup.kafka.topics import ensure_topics


class _Interrupts:
    """The first signal ends the demo. None may cut the clean-up short."""

    def __init__(self) -> None:
        self.armed = True
        self.expected = False
        """Whether a signal is by now the usual way to end."""
        self.task: asyncio.Task[object] | None = None
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, self._handle)

    def _handle(self, *_: object) -> None:
        if not self.armed:
            return
        self.armed = False
        if self.task is None or self.task.done():
            raise KeyboardInterrupt
        self.task.get_loop().call_soon_threadsafe(self.task.cancel)


def run_demo(listener: socket.socket | None = None) -> bool:
    """Whether every repair held. With a listener it serves the dashboard there, and stays up afterwards."""
    began, interrupts = time.monotonic(), _Interrupts()
    click.echo("Starting Apache Kafka, a trueup worker, a scheduler and two node agents...", err=True)

    def start_kafka(directory: Path, stack: ExitStack) -> Connection:
        broker = LocalBroker(directory)
        stack.callback(broker.kill)
        broker.start()
        return Connection(broker.address)

    if not _run(interrupts, start_kafka, lambda machine: _play(machine, interrupts, listener)):
        return False
    outcome = "" if listener else f"All five fixed in {time.monotonic() - began:.0f} s. "
    click.secho(f"\n{outcome}Nothing is left running.", bold=True)
    return True


def run_cluster_only(connection: Connection) -> bool:
    """Run the continuous demo on that Kafka, until a signal. False if one of its programs ended."""
    interrupts = _Interrupts()
    interrupts.expected = True
    return _run(interrupts, lambda *_: connection, run_on_external_kafka)


def _run(
    interrupts: _Interrupts,
    connect: Callable[[Path, ExitStack], Connection],
    play: Callable[[Machine], Coroutine[Any, Any, None]],
) -> bool:
    """Raises KeyboardInterrupt, once all has stopped, if it was interrupted before that was expected."""

    async def interruptibly(machine: Machine) -> None:
        interrupts.task = asyncio.current_task()
        await play(machine)

    hide_kafka_logs()
    logging.getLogger("trueup").setLevel(logging.WARNING)
    directory, keep_logs = Path(tempfile.mkdtemp(prefix="trueup-demo-")), False
    try:
        with ExitStack() as stack:
            try:
                machine = Machine(directory, connect(directory, stack))
                stack.callback(machine.stop)
                asyncio.run(interruptibly(machine))
            finally:
                interrupts.armed = False
    except asyncio.CancelledError:
        if not interrupts.expected:
            raise KeyboardInterrupt from None
    except Failed as failure:
        keep_logs = True
        say("FAILED", str(failure), "red")
        click.echo(f"The logs are in {directory}", err=True)
        return False
    except TrueupError as error:
        keep_logs = str(directory) in str(error)
        raise
    finally:
        if not keep_logs:
            shutil.rmtree(directory, ignore_errors=True)
    return True


async def _play(machine: Machine, interrupts: _Interrupts, listener: socket.socket | None) -> None:
    await ensure_topics(machine.connection, PARTITIONS)
    await ensure_launch_topic(machine.connection)
    async with client_for(machine.connection) as client:
        cluster = Cluster(machine, client)

        async def play_and_stay(address: str) -> None:
            click.secho(f"The dashboard is at {address}", bold=True)
            await _run_watched(cluster)
            await continuous.define_jobs(cluster)
            interrupts.expected = True
            click.secho(
                "\nAll five fixed. The cluster stays up, with a failure every few seconds.", bold=True
            )
            say("watch", address, "cyan")
            say("try", f"trueup status -b {machine.connection.brokers}", "cyan")
            say("stop", "Ctrl-C", "cyan")
            await continuous.cause_failures(cluster)

        if listener is None:
            await _run_watched(cluster)
        else:
            await first_to_end(play_and_stay(address_of(listener)), serve(machine.connection, listener))


async def _run_watched(cluster: Cluster) -> None:
    await first_to_end(_run_failures(cluster), cluster.watch_events(), cluster.watch_commands())


async def _run_failures(cluster: Cluster) -> None:
    await cluster.start()
    click.echo("trueup is paused while each failure is caused, then resumed. For each task, the tables show")
    click.echo("the scheduler's record and what the operating system really has.")
    for number, (title, failure) in enumerate(FAILURES.items(), start=1):
        click.secho(f"\n{number}. {title}", bold=True)
        await failure(cluster, Scene(cluster))
    await audit_itself(cluster.machine.connection)
