"""`trueup run`"""

import signal
import sys
from contextlib import ExitStack

import click

from trueup.cli.operating import remarks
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
    "--shadow", is_flag=True, help="Begin a new prefix at the level shadow, which sends no command."
)
@click.option(
    "--policy",
    "policy_file",
    metavar="FILE",
    type=click.Path(exists=True, dir_okay=False),
    help="Begin a new prefix under this JSON, TOML or YAML policy.",
)
@click.option(
    "--accept-data-loss",
    is_flag=True,
    help="Go on, paused and in shadow, although events or stored state were lost or the input topics were made anew.",
)
@kafka_options
def command(settings: Settings, shadow: bool, policy_file: str | None, accept_data_loss: bool) -> None:
    """Run a worker until stopped. It creates its topics, or checks them.

    Workers with the same prefix share the partitions; each needs a data directory of its own.
    With no broker set, it starts a local Apache Kafka in the data directory, and stops it again.

    --shadow and --policy are in force before the first event is read. On a prefix that has been used they change
    nothing, so a restart never undoes `trueup enforce` or `trueup policy`.
    """
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: sys.exit(0))

    from trueup.files.policy import read_policy
    from trueup.kafka.connection import Connection
    from trueup.kafka.local import HOST, LocalBroker
    from trueup.messages import Enforce, Policy
    from trueup.worker.context import WorkerOptions
    from trueup.worker.process import run_worker

    opening: list[Policy | Enforce] = []
    if shadow:
        opening.append(Enforce(level="shadow", **remarks(None, "trueup run --shadow")))
    if policy_file is not None:
        written = read_policy(policy_file).written()
        opening.append(Policy(**written, **remarks(None, f"trueup run --policy {policy_file}")))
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
        opening=tuple(opening),
    )
    with ExitStack() as stack:
        if settings.find_brokers() is None:
            # Making a connection checks the settings, which is better done before a download.
            Connection(HOST, settings.prefix, settings.properties)
            stack.enter_context(LocalBroker(settings.data_dir))
        run_worker(settings.connection(), options)
