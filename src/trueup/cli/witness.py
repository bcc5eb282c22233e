"""`trueup witness`."""

from typing import TYPE_CHECKING

import click

from trueup.cli.options import Settings, kafka_options, node_key_option

if TYPE_CHECKING:
    from trueup.witness.looking import Look
    from trueup.witness.schedulers.base import Scheduler


def node_name(_context: click.Context, _option: click.Parameter, given: str | None) -> str | None:
    from trueup.messages.limits import MAX_NAME_LENGTH

    if given is not None and not 0 < len(given.strip()) <= MAX_NAME_LENGTH // 2:
        raise click.BadParameter(f"a name has from 1 to {MAX_NAME_LENGTH // 2} characters.")
    return given and given.strip()


node_option = click.option(
    "--node",
    metavar="NAME",
    callback=node_name,
    help="This node's name in the scheduler; for Nomad, NAME or NAME/ID.  [default: learnt from its daemon]",
)


@click.command("witness", short_help="See what really runs on this node.")
@click.argument("system")
@click.option("--once", is_flag=True, help="Print what it sees, and end. It needs no Kafka.")
@click.option("--json", "as_json", is_flag=True, help="With --once, print the inventory that it would send.")
@click.option("--apply", is_flag=True, help="Obey `kill`. By default it only looks.")
@node_option
@click.option(
    "--interval",
    type=click.FloatRange(0.1, 10),
    default=5.0,
    show_default=True,
    metavar="SECONDS",
    help="Time between looks.",
)
@click.option("--spare", metavar="PROGRAM", multiple=True, help="Never signal this program; may be repeated.")
@click.option("--job-env", metavar="NAME", help="The environment variable that holds a process's job.")
@click.option("--task-env", metavar="NAME", help="The one that holds its task.")
@click.option("--attempt-env", metavar="NAME", help="The one that holds its attempt, if there is one.")
@click.option(
    "--within", metavar="CGROUP", multiple=True, help="Believe variables only under this cgroup, a glob."
)
@click.option("--job-label", metavar="NAME", help="The Docker label that holds a container's job.")
@click.option("--task-label", metavar="NAME", help="The one that holds its task.")
@click.option("--attempt-label", metavar="NAME", help="The one that holds its attempt, if there is one.")
@node_key_option
@kafka_options
def command(
    system: str,
    once: bool,
    as_json: bool,
    apply: bool,
    node: str | None,
    interval: float,
    spare: tuple[str, ...],
    within: tuple[str, ...],
    settings: Settings,
    **marks: str | None,
) -> int:
    """Tell trueup what really runs on this node, from its cgroups, its processes and Docker. Run it as root.

    SYSTEM is nomad, kubernetes or slurm. For any other scheduler, give `custom`, and the variables or labels that
    hold a job and a task.

    With --once, the exit status is 2 if it could not see everything.
    """
    import asyncio

    from trueup.witness.looking import Eyes

    if once and apply:
        raise click.UsageError("--once only looks, so it takes no --apply.")
    if as_json and not once:
        raise click.UsageError("--json applies only to --once. For the log, give --log-format json.")
    scheduler = _scheduler(system, marks, within, spare)
    if once:
        return _show(Eyes(scheduler, node).look(), scheduler.system, as_json)

    from trueup.client.node_key import node_of
    from trueup.witness.service import run_witness

    connection = settings.connection()
    eyes = Eyes(scheduler, node or node_of(connection))
    asyncio.run(run_witness(connection, eyes, apply=apply, interval=interval))
    return 0


def _scheduler(
    system: str, marks: dict[str, str | None], within: tuple[str, ...], spare: tuple[str, ...]
) -> "Scheduler":
    from trueup.witness.schedulers import SCHEDULERS
    from trueup.witness.schedulers.custom import Custom, Marks

    variables, labels = (
        Marks(*(marks[f"{what}_{kind}"] for what in Marks._fields)) for kind in ("env", "label")
    )
    if system in SCHEDULERS:
        if any(marks.values()) or within:
            raise click.UsageError(f"{system} has marks of its own. To name others, give `custom` as SYSTEM.")
        return SCHEDULERS[system](spare)
    if not any(marks.values()):
        raise click.UsageError(
            f"SYSTEM is one of {', '.join(SCHEDULERS)}. For {system!r}, give --job-env and --task-env, "
            "or --job-label and --task-label."
        )
    for kind, names in (("env", variables), ("label", labels)):
        if any(names) and not (names.job and names.task):
            raise click.UsageError(f"Give both --job-{kind} and --task-{kind}. They may name the same thing.")
    if within and (not any(variables) or not all(each.startswith(("/", "*")) for each in within)):
        raise click.UsageError("--within goes with --task-env, and takes a path as in /proc/PID/cgroup.")
    return Custom(variables, labels, within, spare)


def _show(look: "Look", system: str | None, as_json: bool) -> int:
    from trueup.cli.output import format_line, say_table
    from trueup.messages import printable

    if as_json:
        import socket

        named = look._replace(node=look.node or socket.gethostname())
        click.echo(format_line(named.inventory(system), as_json))
    else:
        if look.tasks:
            say_table(_rows(look))
        count = (
            f"{len(look.tasks):,} {'task' if len(look.tasks) == 1 else 'tasks'} on {look.node or 'this node'}"
        )
        click.echo(printable(f"partial: saw {count}, and there may be more" if look.errors else count))
    for error in filter(None, (look.why_unnamed, *look.errors)):
        click.echo(printable(f"trueup: {error}"), err=True)
    return 2 if look.errors else 0


def _rows(look: "Look") -> list[list[str]]:
    from trueup.cli.output import clock_time

    groups = {group.id: group for group in look.groups}
    rows = [["JOB", "TASK", "PART", "PIDS", "SINCE", "CPUS", "MEMORY", "GPUS", "KNOWN BY"]]
    for task in look.tasks:
        for copy in task.copies:
            pids = [str(each.pid) for each in groups[copy.id].processes]
            notes = [copy.part, copy.attempt and f"attempt {copy.attempt}", copy.helper and "helper"]
            notes += [copy.owned is False and "left over", task.local and "static"]
            rows.append(
                [
                    task.job or "/".join(filter(None, (task.namespace, task.name))) or "-",
                    task.task,
                    ", ".join(str(note) for note in notes if note) or "-",
                    ",".join(pids[:3]) + (f" +{len(pids) - 3}" if len(pids) > 3 else ""),
                    clock_time(copy.started) if copy.started else "-",
                    f"{copy.cpus or 0:.2f}",
                    f"{(copy.memory or 0) / 2**20:,.0f} MiB",
                    ",".join(copy.gpus) or "-",
                    groups[copy.id].evidence,
                ]
            )
    return rows
