"""`trueup pause`, and what `trueup resume` shares with it."""

import click

from trueup.cli.operating import (
    by_option,
    json_option,
    remarks,
    say,
    say_delivery,
    send_change,
    text_argument,
    timeout_option,
    why_option,
)
from trueup.cli.options import Settings, kafka_options


def pause_command(name: str, short_help: str, help: str) -> click.Command:
    @click.command(name, short_help=short_help, help=help)
    @click.argument("jobs", default="*", callback=text_argument)
    @why_option
    @by_option
    @timeout_option
    @json_option
    @kafka_options
    def command(
        jobs: str, why: str | None, by: str | None, timeout: float, as_json: bool, settings: Settings
    ) -> int:
        import msgspec

        from trueup.messages import Pause
        from trueup.operate.controls import pausing
        from trueup.operate.holds import pause_words

        event = Pause(paused=name == "pause", jobs=jobs, **remarks(by, why))
        delivery = send_change(settings, pausing(event), name, timeout)
        rules = delivery.row.pauses if delivery.taken else None
        done = f"{'Paused' if event.paused else 'Resumed'} {'all jobs' if jobs == '*' else jobs}."
        fields = {"jobs": jobs, "by": event.by, "why": event.why, "pauses": msgspec.to_builtins(rules)}
        if event.paused:
            fields["holds"] = delivery.holds
        status = say_delivery(delivery, name, done, as_json, **fields)
        if rules and not as_json and (len(rules) > 1 or not event.paused):
            say("These now stand, and the last that matches a job decides:")
            for rule in rules:
                say(f"  {rule.jobs}  {pause_words(rule)}")
        return status

    return command


command = pause_command(
    "pause",
    "Stop all commands, or some jobs', at once.",
    """Withhold every command for JOBS, a glob such as 'db/*' that is by default all jobs, until a resume.

    It returns once every partition has taken the pause. If some have not, it names them and exits 1.
    """,
)
