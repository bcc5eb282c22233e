"""The flags of the commands that can read another system's records."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from trueup.bridges.registry import bridge_names
from trueup.cli.durations import duration
from trueup.cli.options import data_dir_option, load_settings, setting

if TYPE_CHECKING:
    from trueup.bridges.sdk.live import KafkaCluster

run_on_option = click.option(
    "--run-on",
    "run_for",
    metavar="DURATION",
    callback=duration,
    help="Let time and syncs go on after the files end, to show what would stay wrong.",
)


def source_options(function: Callable[..., Any]) -> Callable[..., Any]:
    """Add -b, -F and --data-dir to a command, which passes them to `find_kafka` only if it reads live topics."""
    brokers = setting(
        "-b", "--brokers", metavar="HOST:PORT,...", help="Where live topics are.  [default: trueup's]"
    )
    config = setting("-F", "--kafka-config", metavar="FILE", help="File of Kafka properties for them.")
    return brokers(config(data_dir_option(function)))  # type: ignore[no-any-return]


def find_kafka(flags: dict[str, Any]) -> "KafkaCluster | None":
    from trueup.bridges.sdk.live import KafkaCluster
    from trueup.client.service import hide_kafka_logs

    hide_kafka_logs()
    settings = load_settings(flags)
    brokers = settings.find_brokers()
    return KafkaCluster(brokers, settings.properties, settings.prefix) if brokers else None


def showing(as_json: bool) -> Callable[[str], None]:
    """Prints a record or its events, where it leaves JSON output whole."""
    from trueup.messages import printable

    return lambda line: click.echo(printable(line), err=as_json)


def _needs_mesos(context: click.Context, _option: click.Parameter, given: str | None) -> str | None:
    if given is not None and context.params["system"] != "mesos":
        raise click.BadParameter("it is only for --from mesos.")
    return given


def from_options(function: Callable[..., Any]) -> Callable[..., Any]:
    """Add --from and --job-pattern to a command, which receives them as `system` and `job_pattern`."""
    system = click.option(
        "--from",
        "system",
        type=click.Choice(bridge_names(), case_sensitive=False),
        is_eager=True,
        help="The files hold this system's own records.",
    )
    pattern = click.option(
        "--job-pattern",
        metavar="REGEX",
        callback=_needs_mesos,
        help="For Mesos: its one group finds the job in a task's id.  [default: up to the last . or __]",
    )
    return system(pattern(function))
