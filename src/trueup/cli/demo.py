"""`trueup demo`."""

import click
from click.core import ParameterSource

from trueup.cli.dashboard import bind_option, port_option
from trueup.cli.options import Settings, kafka_options

_KAFKA_FLAGS = ("brokers", "prefix", "data_dir", "kafka_config", "kafka_property")


@click.command("demo", short_help="Watch real processes go wrong and be fixed.")
@click.option("--stay", is_flag=True, help="Serve the dashboard, and go on causing failures until Ctrl-C.")
@bind_option
@port_option
@click.option(
    "--cluster-only",
    is_flag=True,
    help="Run only the scheduler, the agents and endless failures, on the Kafka and workers given below.",
)
@kafka_options
def command(stay: bool, bind: str, port: int, cluster_only: bool, settings: Settings) -> int:
    """Start Kafka, a worker, a scheduler and agents on this machine, cause five failures, and check each repair.

    It uses a temporary directory and leaves nothing running. Except with --cluster-only, it has a Kafka of its own,
    whatever the settings say.
    """
    from trueup.dashboard.server import listen
    from trueup.demo.run import run_cluster_only, run_demo

    if stay and cluster_only:
        raise click.UsageError("--cluster-only always stays, and serves no dashboard: leave out --stay.")
    if not stay and _given("bind", "port"):
        raise click.UsageError("--bind and --port apply only to --stay.")
    if not cluster_only and _given(*_KAFKA_FLAGS):
        raise click.UsageError("the demo has a Kafka of its own; to use yours, give --cluster-only.")
    if cluster_only:
        return 0 if run_cluster_only(settings.connection()) else 1
    if not stay:
        return 0 if run_demo() else 1
    with listen(bind, port) as listener:
        return 0 if run_demo(listener) else 1


def _given(*names: str) -> bool:
    return ParameterSource.COMMANDLINE in map(click.get_current_context().get_parameter_source, names)
