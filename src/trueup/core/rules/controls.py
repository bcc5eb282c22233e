"""What operators hold back: by the policy, a level or a pause, whether that has arrived or is still on its way."""

import re

from trueup.core.engine.context import Context
from trueup.core.engine.review import Decision, Held, Review
from trueup.core.settings import Settings
from trueup.messages.controls import LevelRule, PauseRule, Pauses, covers, level_of
from trueup.messages.text import clipped


def hold(review: Review, decision: Decision) -> tuple[Held | None, bool]:
    """The hold, and whether the command needs approval. If its job is not known, any that it may be counts."""
    context = review.context
    held, needs_approval = _for_job(review, decision, review.row.names().get("job"), review.settings)
    for glob, job in possible_jobs(context, decision.job_prefix).items():
        its, asks = _for_job(review, decision, job, context.settings_under(context.controls.policy, job))
        needs_approval |= asks
        if its and not held:
            held = its[0], f"its job is not known, and may be one of {clipped(glob)}: {its[1]}"
    if (begins := next_pause(review, decision)) is not None:
        review.reached(begins)
    return held, needs_approval


def by_operator(
    action: str,
    reason: str,
    settings: Settings,
    level: LevelRule | None = None,
    pause: PauseRule | None = None,
) -> Held | None:
    if settings.shadow or reason in settings.shadow_reasons:
        return "shadow", "shadow is set" if settings.shadow else f"shadow_reasons has {reason}"
    if level is not None and not level.allows(reason):
        return "shadow" if level.level == "shadow" else "level", f"the level is {level.level}"
    if pause is not None:
        by = f" by {clipped(pause.by)}" if pause.by else ""
        return "pause", f"paused{by}" + (f" ({clipped(pause.why)})" if pause.why else "")
    if action == "kill" and settings.protect:
        return "protect", "the job is protected"
    return None


def next_pause(review: Review, decision: Decision) -> int | None:
    """The log time at which the next scheduled pause of this command begins."""
    context = review.context
    if not (coming := [rule for rule in context.known_pauses() if not rule.has_begun(context.broker_time)]):
        return None
    jobs = [review.row.names().get("job"), *possible_jobs(context, decision.job_prefix).values()]
    times = [rule.begins for rule in coming if rule.begins and any(map(rule.covers, jobs))]
    return min(times) + context.progress.skew if times else None


def _for_job(
    review: Review, decision: Decision, job: str | None, settings: Settings
) -> tuple[Held | None, bool]:
    context, action, reason = review.context, decision.action, decision.reason
    level = level_of(context.controls.levels, job) if context.controls.levels else None
    held = by_operator(action, reason, settings, level, _pause(review, job))
    needs_approval = reason in settings.approve_reasons
    for control in context.gates.early if context.gates else ():
        if control.policy is not None:
            coming = context.settings_under(control.policy, job)
            held = held or by_operator(action, reason, coming)
            needs_approval |= reason in coming.approve_reasons
        elif control.level is not None and covers(control.level.jobs, job):
            held = held or by_operator(action, reason, settings, control.level)
        elif control.pause is not None:
            held = held or by_operator(action, reason, settings, None, _pause(review, job, (control.pause,)))
    return held, needs_approval


def _pause(review: Review, job: str | None, rules: Pauses | None = None) -> PauseRule | None:
    pause = review.context.pause_of(job, rules)
    if pause is not None and pause.ends is not None:
        review.reached(pause.ends + review.context.progress.skew)
    return pause


def possible_jobs(context: Context, prefix: str | None) -> dict[str, str]:
    """For each glob of the operators' that could match the command's unknown job, a name that it does match."""
    if prefix is None:
        return {}
    early = context.gates.early if context.gates else ()
    policies = [context.controls.policy, *(each.policy for each in early if each.policy)]
    globs = [glob for policy in policies for glob in policy.get("jobs") or ()]
    globs += [rule.jobs for rule in context.known_pauses()]
    globs += [rule.jobs for rule in (*context.controls.levels, *(each.level for each in early if each.level))]
    return {glob: job for glob in globs if (job := _example_of(glob, prefix))}


def _example_of(glob: str, prefix: str) -> str | None:
    """A name that the glob matches, if it could match one that begins with the prefix."""
    fixed = re.split(r"[*?[]", glob, maxsplit=1)[0]
    if not (fixed.startswith(prefix) or (fixed != glob and prefix.startswith(fixed))):
        return None
    return re.sub(r"\[(!?)(.)[^]]*]", lambda chosen: "\0" if chosen[1] else chosen[2], glob)
