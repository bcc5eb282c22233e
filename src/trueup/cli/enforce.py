"""`trueup enforce`."""

from typing import TYPE_CHECKING, cast

import click

from trueup.cli import operating, previewing
from trueup.cli.operating import say, say_json, say_rows, with_link
from trueup.cli.options import Settings, kafka_options
from trueup.errors import TrueupError
from trueup.messages.reasons import LEVELS, REASONS, Level

if TYPE_CHECKING:
    from trueup.operate.controls import Controls


@click.command("enforce", short_help="Show or set the level, from shadow to all.")
@click.argument(
    "level", metavar="[LEVEL]", required=False, type=click.Choice(list(LEVELS), case_sensitive=False)
)
@click.argument("jobs", default="*", callback=operating.text_argument)
@operating.why_option
@operating.by_option
@operating.yes_option
@operating.dry_run_option
@operating.timeout_option
@operating.json_option
@kafka_options
def command(
    level: str | None,
    jobs: str,
    why: str | None,
    by: str | None,
    yes: bool,
    dry_run: bool,
    timeout: float,
    as_json: bool,
    settings: Settings,
) -> int:
    """Set the LEVEL of JOBS, a glob that is by default all jobs. With no LEVEL, show the levels.

    From the lowest, the levels are shadow, probe, repair, stop, replace and all. Before it raises one, it shows which
    commands that lets out, and asks. It lowers one at once. No policy changes a level.
    """
    from trueup.messages import Enforce
    from trueup.operate.controls import fetch_controls
    from trueup.operate.levels import plan_level

    controls = with_link(settings, fetch_controls)
    if level is None:
        _show(controls, as_json)
        return 0
    if not controls.rules.levels:
        raise TrueupError(
            f"the workers follow version {controls.rules.version} of the rules, which has no levels"
        )
    event = Enforce(level=cast(Level, level), jobs=jobs, **operating.remarks(by, why))
    plan, scope = plan_level(controls.latest, event), "all jobs" if jobs == "*" else jobs
    # Nothing may keep a lower level waiting.
    released = previewing.look_ahead(settings, plan.events, needed=True) if plan.may_raise else []
    if as_json:
        was = [{"jobs": rule.jobs, "level": rule.level} for rule in plan.replaced]
        fields = {"ends_shadow": plan.ends_shadow, "lets_out": previewing.as_fields(released)}
        say_json({"type": "level", "jobs": jobs, "level": level, "was": was, **fields})
    else:
        old = ", ".join(
            rule.level + (f" for {rule.jobs}" if rule.jobs != "*" else "") for rule in plan.replaced
        )
        say(f"The level of {scope} goes from {old} to {level}, which {LEVELS[event.level]}.")
        if plan.ends_shadow:
            say("It takes the place of the policy's shadow. Any other jobs get the level shadow.")
        previewing.say_preview(released)
    if dry_run:
        return 0
    if plan.may_raise and not yes and not operating.agreed(f"Set the level to {level}?"):
        return 1
    if plan.may_raise and with_link(settings, fetch_controls).latest != controls.latest:
        raise TrueupError(
            "somebody changed a level, pause or policy meanwhile, so nothing was sent: run this again"
        )
    delivery = operating.send_change(settings, plan.change(event), "level", timeout)
    known = operating.warn_of_unknown_jobs(settings, jobs)
    done = f"The level of {scope} is {level}."
    status = operating.say_delivery(
        delivery, "level", done, as_json, jobs=jobs, level=level, by=event.by, why=event.why, matches=known
    )
    if delivery.taken and not as_json:
        say(f"trueup is {delivery.row.mode(delivery.time).words}.")
    return status


def _show(controls: "Controls", as_json: bool) -> None:
    from trueup.operate.status import mode_of

    mode = mode_of(controls.cluster, controls.latest)
    if as_json:
        say_json({"type": "mode", **mode})
        return
    say(f"trueup is {mode['words']}.")
    if mode["levels"]:
        say()
        say_rows([each | {"since": (each["since"] or "")[:19].replace("T", " ")} for each in mode["levels"]])
    say()
    for level, meaning in LEVELS.items():
        reasons = ", ".join(name for name, reason in REASONS.items() if reason.level == level)
        say(f"{level:<8} {meaning}" + (f" ({reasons})" if reasons else ""))
