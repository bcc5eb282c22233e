"""`trueup policy`."""

from typing import TYPE_CHECKING, Any, cast

import click

from trueup.cli import operating, previewing
from trueup.cli.operating import say, say_json, say_rows, with_link
from trueup.cli.options import Settings, kafka_options
from trueup.errors import TrueupError

if TYPE_CHECKING:
    from trueup.operate.policies import Difference


@click.command("policy", short_help="Show or change the policy.")
@click.argument("job", required=False, callback=operating.text_argument)
@click.option("--set", "assignments", metavar="NAME=VALUE", multiple=True, help="Set one, and keep the rest.")
@click.option("--unset", metavar="NAME", multiple=True, help="Remove one, and keep the rest.")
@click.option(
    "--apply",
    "file",
    metavar="FILE",
    type=click.Path(exists=True, dir_okay=False, allow_dash=True),
    help="Replace the whole policy by this JSON, TOML or YAML file.",
)
@operating.why_option
@operating.by_option
@operating.yes_option
@operating.dry_run_option
@operating.timeout_option
@operating.json_option
@kafka_options
def command(
    job: str | None,
    assignments: tuple[str, ...],
    unset: tuple[str, ...],
    file: str | None,
    why: str | None,
    by: str | None,
    yes: bool,
    dry_run: bool,
    timeout: float,
    as_json: bool,
    settings: Settings,
) -> int:
    """Show the policy in force for the cluster or for JOB, with where each value comes from.

    With --set, --unset or --apply it shows the difference and which commands that lets out, asks, and changes the
    policy. JOB is then a glob, and the change is for the jobs that match. No policy changes a level or a pause.
    """
    from trueup.files.policy import read_policy
    from trueup.messages import Policy
    from trueup.operate import policies
    from trueup.operate.controls import fetch_controls

    if file is not None and (job or assignments or unset):
        raise click.UsageError("--apply replaces the whole policy, so it takes no JOB, --set or --unset.")
    if file is None and not assignments and not unset:
        _show(settings, job, as_json)
        return 0
    # Before Kafka is asked, so that a mistake is told at once.
    new = policies.edited({}, job, assignments, unset) if file is None else read_policy(file).written()
    controls = with_link(settings, fetch_controls)
    old = controls.latest.policy
    if file is None:
        new = policies.edited(old, job, assignments, unset)
    version = controls.rules.version
    if ignored := policies.drop_too_new(new, version):
        operating.note(
            f"Warning: version {version} of the rules is running, and ignores {', '.join(ignored)}, so that is left "
            "out. Set it once `trueup status` shows that the switch is done."
        )
    differences = policies.differences(old, new)
    if ignored and not differences:
        return 1
    change = policies.replacing(new, **operating.remarks(by, why))
    # Nothing may keep `shadow` or `protect` waiting.
    released, may_let_out = None, not all(map(policies.only_restrains, differences))
    if may_let_out:
        released = previewing.look_ahead(settings, [cast(Policy, change.event)], needed=False)
    _say_differences(differences, as_json, lets_out=previewing.as_fields(released))
    if not as_json:
        previewing.say_preview(released)
    if lowered := [rule for rule in controls.latest.levels if rule.level != "all"]:
        levels = ", ".join(
            f"{rule.level} for {'all jobs' if rule.jobs == '*' else rule.jobs}" for rule in lowered
        )
        operating.note(f"The level stays {levels}: only `trueup enforce` changes that.")
    if not differences and old != controls.cluster.controls.policy:
        operating.note("It is in the log, but no worker has taken it yet.")
        return 1
    if dry_run or not differences:
        return 0
    if not yes and not operating.agreed("Change the policy?"):
        return 1
    if (not yes or may_let_out) and with_link(settings, fetch_controls).latest.policy != old:
        raise TrueupError("somebody changed the policy meanwhile, so nothing was sent: run this again")
    delivery = operating.send_change(settings, change, "policy", timeout)
    return operating.say_delivery(delivery, "policy", "The policy is changed.", as_json)


def _show(settings: Settings, job: str | None, as_json: bool) -> None:
    from trueup.operate import policies
    from trueup.operate.controls import fetch_controls, fetch_job

    row = None if job is None else with_link(settings, lambda link: fetch_job(link, job))
    controls = with_link(settings, fetch_controls)
    policy = controls.cluster.controls.policy
    values = controls.cluster.controls.settings(job, row.policy if row else None)
    coming = policies.differences(policy, controls.latest.policy)
    if job is not None and row is None:
        operating.note(f"trueup knows no job {job}. This is what one of that name would get.")
    if as_json:
        listed = {name: {"value": each.value, "from": each.source} for name, each in values.items()}
        pending = [each._asdict() for each in coming]
        say_json({"type": "settings", "job": job, "settings": listed, "policy": policy, "not_taken": pending})
        return
    rows = [
        {"setting": name, "value": policies.shown(name, value), "from": by}
        for name, (value, by) in values.items()
    ]
    if job is None:
        for name, glob, _, value in policies.differences({}, {"jobs": policy.get("jobs", {})}):
            rows.append({"setting": name, "value": policies.shown(name, value), "from": f"jobs {glob}"})
    say_rows(rows)
    if coming:
        say()
        say("In the log, and not yet taken by a worker:")
        _say_differences(coming, as_json=False)


def _say_differences(differences: list["Difference"], as_json: bool, **fields: Any) -> None:
    from trueup.operate.policies import default_of, shown

    def value(each: "Difference", given: Any) -> str:
        if given is not None:
            return shown(each.name, given)
        return "not set" if each.jobs else f"{shown(each.name, default_of(each.name))} (default)"

    if as_json:
        say_json({"type": "difference", "changes": [each._asdict() for each in differences], **fields})
    elif not differences:
        say("The policy says that already.")
    else:
        say_rows(
            [
                {"setting": each.name, "for": f"jobs {each.jobs}" if each.jobs else "cluster"}
                | {"was": value(each, each.old), "becomes": value(each, each.new)}
                for each in differences
            ]
        )
