"""When a command that is called for is not sent. The first hold that matches applies."""

from trueup.core.engine.review import Decision, Held, Review
from trueup.core.settings import Settings
from trueup.core.state.shard import PauseRule
from trueup.messages.text import clipped


def hold(review: Review, decision: Decision) -> Held | None:
    context, job = review.context, review.row.names().get("job")
    held = _by_operator(decision, review.settings, context.pause_of(job))
    for control in context.gates.early if context.gates else ():
        if control.policy is not None:
            held = held or _by_operator(decision, context.settings_under(control.policy, job), None)
        elif control.pause is not None and control.pause.covers(job):
            held = held or _by_operator(decision, review.settings, control.pause)
    return held or decision.hold


def _by_operator(decision: Decision, settings: Settings, pause: PauseRule | None) -> Held | None:
    if settings.shadow or decision.reason in settings.shadow_reasons:
        return "shadow", "shadow is set" if settings.shadow else f"shadow_reasons has {decision.reason}"
    if pause is not None:
        by = f" by {clipped(pause.by)}" if pause.by else ""
        return "pause", f"paused{by}" + (f" ({clipped(pause.why)})" if pause.why else "")
    if decision.action == "kill" and settings.protect:
        return "protect", "the job is protected"
    return None
