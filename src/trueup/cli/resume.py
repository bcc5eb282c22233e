"""`trueup resume`."""

import sys
from contextlib import redirect_stdout

import click

from trueup.cli import operating, previewing
from trueup.cli.options import Settings, kafka_options
from trueup.cli.pause import send_pause


@click.command("resume", short_help="Lift a pause.")
@click.argument("jobs", default="*", callback=operating.text_argument)
@click.option("--scheduled", is_flag=True, help="Also call off the pauses that have yet to begin.")
@operating.why_option
@operating.by_option
@operating.dry_run_option
@operating.timeout_option
@operating.json_option
@kafka_options
def command(
    jobs: str,
    scheduled: bool,
    why: str | None,
    by: str | None,
    dry_run: bool,
    timeout: float,
    as_json: bool,
    settings: Settings,
) -> int:
    """Let the commands for JOBS go again. JOBS is a glob; with none, every pause that has begun is lifted.

    It first shows which commands that lets out, and does not ask: to look before you decide, give --dry-run.
    """
    from trueup.messages import Pause

    event = Pause(paused=False, jobs=jobs, scheduled=scheduled or None, **operating.remarks(by, why))
    released = previewing.look_ahead(settings, [event], needed=dry_run)
    if not as_json:
        # Scripts read the result from standard output.
        with redirect_stdout(sys.stdout if dry_run else sys.stderr):
            previewing.say_preview(released)
    if not dry_run:
        return send_pause(settings, event, timeout, as_json, lets_out=previewing.as_fields(released))
    if as_json:
        operating.say_json({"type": "preview", "jobs": jobs, "lets_out": previewing.as_fields(released)})
    return 0
