"""What a witness's silence means, and when it is asked what it sees. Neither says anything of its node."""

from trueup.core.engine.cluster_context import ClusterContext
from trueup.core.engine.review import Decision, Review
from trueup.core.rules.signed import was_silent_until
from trueup.core.state.nodes import OFF
from trueup.core.state.witnesses import Coverage, Witness
from trueup.messages.text import clipped
from trueup.messages.times import format_duration


def ask_or_report(state: ClusterContext, review: Review, witness: Witness) -> Decision | None:
    timed_out = witness.heard_at + review.settings.heartbeat_timeout
    if witness.state != "silent" and was_silent_until(review, witness.node, timed_out):
        witness.state, node = "silent", state.find_node(witness.node)
        if node is None or node.state not in OFF:
            silence = format_duration(review.log_time - witness.heard_at)
            why = f"its witness has been silent for {silence}, so only the scheduler says what runs there"
            state.report("witness_silent", why, node=witness.node)
    elif witness.state == "unlisted":
        return Decision(
            "probe", "inventory", "its witness has sent no inventory since it began to speak", _for_witness
        )
    elif (
        (cause := _why_blind(state, witness))
        and review.lasted("blind", review.settings.grace)
        and review.is_new("blind_reported")
    ):
        state.report("witness_blind", cause, node=witness.node)
    return None


def _for_witness() -> dict[str, bool]:
    return {"witness": True}


def _why_blind(state: ClusterContext, witness: Witness) -> str | None:
    if witness.state == "blind":
        cause = clipped(witness.error or "no cause was given", 500)
        return f"its witness cannot see all of it, so nothing is concluded there: {cause}"
    coverage = state.only_row(Coverage())
    if witness.state != "watching" or not coverage.synced_at:
        return None
    if witness.system != coverage.system:
        return (
            f"its witness looks for the tasks of {witness.system or 'a custom scheduler'}, but the syncs' scope names "
            f"{coverage.system or 'no system'}, so it is not heeded: check the prefix, and the bridge's version"
        )
    if witness.system and coverage.untraced_in:
        return (
            "some open records have no readable footprint, so no task is called unknown: restart the bridge"
        )
    return None
