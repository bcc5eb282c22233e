"""`trueup fence`."""

from typing import TYPE_CHECKING

import click

from trueup.cli import operating
from trueup.cli.operating import say, say_json, say_rows
from trueup.cli.options import Settings, kafka_options
from trueup.errors import TrueupError

if TYPE_CHECKING:
    from trueup.operate.fencing import Fence

_MOST_LISTED = 200


@click.command("fence", short_help="Declare a node gone, and free its work.")
@click.argument("node", callback=operating.text_argument)
@click.option("--force", is_flag=True, help="Fence it even though it is up or draining.")
@operating.yes_option
@operating.dry_run_option
@operating.timeout_option
@operating.json_option
@kafka_options
def command(
    node: str, force: bool, yes: bool, dry_run: bool, timeout: float, as_json: bool, settings: Settings
) -> int:
    """Declare NODE gone, after showing what that frees and asking.

    Do it only once you know that the node is off: its tasks count as lost and may be started elsewhere, even
    those of at_most_one jobs. Its heartbeats will not bring it back; only a `node` event does.
    """
    from trueup.operate.fencing import plan_fence

    def look() -> "Fence":
        return plan_fence(operating.with_link(settings, operating.state_of), node)

    def refuse_if_alive(fence: "Fence") -> None:
        if fence.seems_alive and not force:
            raise TrueupError(
                f"{node} is {fence.state}, so its tasks may be running: if it is off, give --force"
            )

    fence = look()
    _say_plan(fence, as_json)
    if dry_run or fence.state == "gone":
        return 0
    refuse_if_alive(fence)
    if not yes:
        if not operating.agreed(f"Is {node} really off?"):
            return 1
        # It may have come back while the question stood.
        refuse_if_alive(look())
    delivery = operating.send_change(settings, fence.change(), "fence", timeout)
    return operating.say_delivery(delivery, "fence", f"{node} is gone.", as_json, node=node)


def _say_plan(fence: "Fence", as_json: bool) -> None:
    from trueup.audit.scope import exact_stamp, stamp

    frees = [
        {"job": task.job, "task": task.task, "attempt": task.attempt, "want": task.want}
        | {"found": "zombie" if task.zombie else task.found, "at_most_one": at_most_one}
        for task, at_most_one in fence.frees
    ]
    if as_json:
        heard = exact_stamp(fence.heard_at)
        say_json({"type": "fence", "node": fence.node, "state": fence.state, "heard": heard, "frees": frees})
        return
    heard = f", and was last heard at {stamp(fence.heard_at)}" if fence.heard_at else ""
    say(f"{fence.node} is {fence.state or 'named only by tasks'}{heard}.")
    if frees:
        say(f"Attempts that will count as lost, so that their work can start elsewhere: {len(frees):,}")
        say_rows(
            [row | {"at_most_one": "yes" if row["at_most_one"] else "no"} for row in frees[:_MOST_LISTED]]
        )
    elif fence.state != "gone":
        say("No attempt waits on it, so a fence frees nothing.")
    if len(frees) > _MOST_LISTED:
        say(f"and {len(frees) - _MOST_LISTED:,} more; --json lists them all")
