"""`trueup pause`, and what `trueup resume` shares with it."""

import time
from datetime import datetime
from typing import TYPE_CHECKING, Any

import click

from trueup.cli import operating
from trueup.cli.durations import duration
from trueup.cli.operating import say
from trueup.cli.options import Settings, kafka_options
from trueup.errors import TrueupError

if TYPE_CHECKING:
    from trueup.messages import Pause


def _moment(_context: click.Context, _option: click.Parameter, given: str | None) -> datetime | None:
    from trueup.messages.limits import MAX_YEAR
    from trueup.messages.times import parse_time

    if given is None:
        return None
    try:
        moment = parse_time(given)
    except ValueError:
        moment = None
    if moment is None or moment.tzinfo is None or not 1971 < moment.year < MAX_YEAR - 1:
        raise click.BadParameter(
            "write a date, a time and a zone, as in 2030-01-31T22:00Z or 2030-01-31T23:00+01:00."
        )
    return moment


@click.command("pause", short_help="Stop all commands, or some jobs', now or at a given time.")
@click.argument("jobs", default="*", callback=operating.text_argument)
@click.option("--for", "lasts", metavar="DURATION", callback=duration, help="End by itself after this long.")
@click.option(
    "--at", "begins", metavar="TIME", callback=_moment, help="Begin at this time, such as 2030-01-31T22:00Z."
)
@operating.why_option
@operating.by_option
@operating.timeout_option
@operating.json_option
@kafka_options
def command(
    jobs: str,
    lasts: float | None,
    begins: datetime | None,
    why: str | None,
    by: str | None,
    timeout: float,
    as_json: bool,
    settings: Settings,
) -> int:
    """Withhold every command for JOBS, a glob such as 'db/*' that is by default all jobs, until a resume.

    It returns once every partition has taken the pause. If some have not, it names them and exits 1.
    """
    from trueup.messages import Pause
    from trueup.operate.controls import fetch_controls

    if lasts == 0:
        raise click.UsageError("--for must be longer than 0.")
    if begins and lasts and begins.timestamp() + lasts <= time.time():
        raise click.UsageError("That pause would have ended already.")
    if (begins or lasts) and not (rules := operating.with_link(settings, fetch_controls).rules).timed_pauses:
        raise TrueupError(
            f"the workers follow version {rules.version} of the rules, which has no --for or --at"
        )
    event = Pause(paused=True, jobs=jobs, begins=begins, lasts=lasts, **operating.remarks(by, why))
    return send_pause(settings, event, timeout, as_json)


def send_pause(settings: Settings, event: "Pause", timeout: float, as_json: bool, **fields: Any) -> int:
    import msgspec

    from trueup.audit.scope import exact_stamp
    from trueup.messages.controls import PauseRule
    from trueup.operate.controls import pausing
    from trueup.operate.holds import pause_times, pause_words

    name, jobs = "pause" if event.paused else "resume", event.jobs
    delivery = operating.send_change(settings, pausing(event), name, timeout)
    rules, sent = delivery.row.pauses if delivery.taken else None, PauseRule.sent_at(event, delivery.time)
    done = (
        f"{'Paused' if event.paused else 'Resumed'} {'all jobs' if jobs == '*' else jobs}{pause_times(sent)}."
    )
    fields |= {"jobs": jobs, "by": event.by, "why": event.why, "pauses": msgspec.to_builtins(rules)}
    if event.paused:
        fields |= {
            "holds": delivery.holds,
            "begins": exact_stamp(sent.begins),
            "ends": exact_stamp(sent.ends),
        }
        fields["matches"] = operating.warn_of_unknown_jobs(settings, jobs)
    status = operating.say_delivery(delivery, name, done, as_json, **fields)
    if rules and not as_json and (len(rules) > 1 or not event.paused):
        say("These now stand, and the last that matches a job decides:")
        for rule in rules:
            say(f"  {rule.jobs}  {pause_words(rule)}")
        if not event.paused and not all(rule.has_begun(delivery.time) for rule in rules):
            say("To call off a pause that has yet to begin, give --scheduled.")
    return status
