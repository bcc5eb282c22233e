"""`trueup reset`."""

import click

from trueup.cli import operating
from trueup.cli.options import Settings, kafka_options


@click.command("reset", short_help="Forget a wrong epoch, or take up a job again.")
@click.option("--epoch", type=int, metavar="N", help="The scheduler's true epoch.")
@click.option("--job", metavar="JOB", callback=operating.text_argument, help="A job that was set aside.")
@operating.why_option
@operating.by_option
@operating.timeout_option
@operating.json_option
@kafka_options
def command(
    epoch: int | None,
    job: str | None,
    why: str | None,
    by: str | None,
    timeout: float,
    as_json: bool,
    settings: Settings,
) -> int:
    """Forget every epoch above N, or take up a JOB that was set aside because a rule failed on it.

    After --epoch, no kill, requeue or cancel is sent until the scheduler has sent everything again, and a sync,
    under an epoch above N.
    """
    from pydantic import ValidationError

    from trueup.messages import Reset
    from trueup.messages.codec import describe
    from trueup.operate.resets import plan_reset

    if (epoch is None) == (job is None):
        raise click.UsageError("Give either --epoch or --job.")
    try:
        event = Reset(epoch=epoch, job=job, **operating.remarks(by, why))
    except ValidationError as error:
        raise click.UsageError(f"{describe(error)}.") from None
    change = operating.with_link(settings, lambda link: plan_reset(link, event))
    delivery = operating.send_change(settings, change, "reset", timeout)
    done = f"{job} is taken up again." if job else f"Epochs above {epoch} are forgotten."
    fields = {"epoch": epoch, "job": job, "by": event.by, "why": event.why}
    status = operating.say_delivery(delivery, "reset", done, as_json, **fields)
    if status == 0 and job is None and not as_json:
        operating.say(
            "Kills, requeues and cancels wait until the scheduler has sent everything again "
            f"under an epoch above {epoch}."
        )
    return status
