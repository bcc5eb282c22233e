"""A worker's life: check, join, run until a signal or a failure, commit, leave."""

import asyncio
import logging
import signal
import sys
from contextlib import suppress
from pathlib import Path

import uvloop
from aiokafka.errors import InconsistentGroupProtocolError, InvalidSessionTimeoutError, KafkaError

from trueup.core import Layout
from trueup.errors import TrueupError
from trueup.gc_tuning import collect_seldom
from trueup.kafka import locks
from trueup.kafka.connection import Connection
from trueup.kafka.partitioning import job_partitioner
from trueup.kafka.topics import ensure_topics
from trueup.store.directory import check_directory
from trueup.worker.app import Worker
from trueup.worker.context import Context, WorkerOptions
from trueup.worker.endpoints import serving
from trueup.worker.faust.logs import quieten_libraries, silence_libraries
from trueup.worker.faust.overrides import speed_up_aiokafka
from trueup.worker.health import Health

log = logging.getLogger(__name__)

_LEAVE_SECONDS = 10


def run_worker(connection: Connection, options: WorkerOptions) -> None:
    """Run in the main thread until SIGTERM or SIGINT."""
    directory = options.data_dir.absolute() / "state" / connection.prefix
    lock = locks.acquire(directory / "lock")
    if lock is None:
        raise TrueupError(f"another worker is using {options.data_dir}: give each its own --data-dir")
    health = Health(options.stuck_after)
    with lock, serving(options.metrics, health, connection.prefix) as metrics_url:
        check_directory(directory)
        quieten_libraries()
        speed_up_aiokafka()
        collect_seldom()
        # The consumer's thread waits this long after each system call while a shard processes. The default is 5 ms.
        sys.setswitchinterval(0.001)
        uvloop.run(_run(connection, options, directory, health, metrics_url))


async def _run(
    connection: Connection, options: WorkerOptions, directory: Path, health: Health, metrics_url: str | None
) -> None:
    topics = await ensure_topics(connection, options.partitions, options.replication)
    # Only now, so that a worker which cannot start says one line.
    if metrics_url:
        log.info("Metrics and probes are at %s", metrics_url)
    if topics.fragility:
        log.warning("%s", topics.fragility)
    context = Context(
        connection, options, topics, Layout(topics.partitions, job_partitioner(topics.partitions))
    )
    loop = asyncio.get_running_loop()
    ended: asyncio.Future[BaseException | None] = loop.create_future()

    def end(failure: BaseException | None = None) -> None:
        if not ended.done():
            ended.set_result(failure)

    async def run_faust() -> None:
        try:
            await worker.app.start()
            await worker.app.wait_until_stopped()
        except Exception as error:
            end(error)
        end(worker.app.crash_reason or RuntimeError("Faust stopped by itself"))

    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, end)
    worker = Worker(context, directory, end)
    log.info(
        "Joining the group %s at %s, with %d partitions", context.group, connection.brokers, topics.partitions
    )
    faust_task = asyncio.create_task(run_faust())

    with health.watching(context, worker.shards):
        failure = await ended
    silence_libraries()
    await worker.shards.stop()
    with suppress(TimeoutError):
        async with asyncio.timeout(_LEAVE_SECONDS):
            await worker.app.stop()
    faust_task.cancel()
    if failure is not None:
        raise _explained(failure, context)
    log.info("Stopped")


def _explained(failure: BaseException, context: Context) -> BaseException:
    if isinstance(failure, InvalidSessionTimeoutError):
        return TrueupError(
            f"Kafka refuses a --session-timeout of {context.options.session_timeout:g} s: "
            "see its group.min.session.timeout.ms and group.max.session.timeout.ms"
        )
    if isinstance(failure, InconsistentGroupProtocolError):
        return TrueupError(
            f"some other program uses the consumer group {context.group}: choose another --prefix"
        )
    if isinstance(failure, KafkaError):
        return TrueupError(f"cannot read from Kafka at {context.connection.brokers}: {failure}")
    return failure
