"""`trueup run`"""

import signal
import sys
from contextlib import ExitStack

import click

from trueup.cli.options import Settings, kafka_options, setting


@click.command("run", short_help="Run a worker: events in, corrective commands out.")
@setting(
    "--partitions", metavar="N", help="Partitions of a new journal; they can never change.  [default: 6]"
)
@setting(
    "--replication",
    metavar="N",
    help="Replicas of new topics.  [default: 3, or as many as there are brokers]",
)
@setting("--standbys", metavar="N", help="Warm copies of each partition on other workers.  [default: 1]")
@setting(
    "--session-timeout", metavar="SECONDS", help="How long until a dead worker is replaced.  [default: 10]"
)
@setting("--cache-mb", metavar="N", help="RocksDB's block cache, for the whole worker.  [default: 256]")
@setting(
    "--metrics",
    metavar="HOST[:PORT]",
    help="Where to serve metrics and probes, or off.  [default: 127.0.0.1, on the first free port from 9464]",
)
@setting(
    "--stuck-after",
    metavar="SECONDS",
    help="How long work may stand still before /livez fails.  [default: 120]",
)
@setting(
    "--rules",
    "max_rules",
    metavar="N",
    help="Hold the group at this version of the rules, so that it can be rolled back.  [default: the newest]",
)
@click.option(
    "--accept-data-loss",
    is_flag=True,
    help="Go on, paused and in shadow, although events or stored state were lost or the input topics were made anew.",
)
@kafka_options
def command(settings: Settings, accept_data_loss: bool) -> None:
    """Run a worker until stopped. It creates its topics, or checks them.

    Workers with the same prefix share the partitions; each needs a data directory of its own.
    With no broker set, it starts a local Apache Kafka in the data directory, and stops it again.
    """
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: sys.exit(0))

    from trueup.kafka.connection import Connection
    from trueup.kafka.local import HOST, LocalBroker
    from trueup.worker.context import WorkerOptions
    from trueup.worker.process import run_worker

    options = WorkerOptions(
        data_dir=settings.data_dir,
        partitions=settings.partitions,
        replication=settings.replication,
        standbys=settings.standbys,
        session_timeout=settings.session_timeout,
        cache_mb=settings.cache_mb,
        metrics=settings.metrics,
        stuck_after=settings.stuck_after,
        rules=settings.max_rules,
        accept_data_loss=accept_data_loss,
    )
    with ExitStack() as stack:
        if settings.find_brokers() is None:
            # Making a connection checks the settings, which is better done before a download.
            Connection(HOST, settings.prefix, settings.properties)
            stack.enter_context(LocalBroker(settings.data_dir))
        run_worker(settings.connection(), options)
