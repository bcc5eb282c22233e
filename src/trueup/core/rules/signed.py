"""The rules for nodes that sign their events: what their silence proves, and what is said of their claims."""

from typing import Final

from trueup.core.engine.review import Decision, Review
from trueup.core.settings import SECOND
from trueup.core.state.attempts import Attempt
from trueup.core.state.node_keys import NodeKeys, RelayProgress
from trueup.messages.times import format_duration

BEHIND: Final = 10 * SECOND


def was_silent_until(review: Review, node: str, time: int) -> bool:
    """A node with a key may have spoken in a part of the nodes topic that has yet to be relayed."""
    if not review.reached(time):
        return False
    state = review.context
    if state.table.named(NodeKeys, node) is None:
        return True
    relay = state.only_row(RelayProgress())
    if relay.heard_to >= time:
        return True
    # The cluster stage has no other use for this index. Here it is the relay that is waited for.
    review.await_sync(time)
    if not relay.behind_reported and review.reached(relay.heard_to + BEHIND):
        relay.behind_reported = True
        state.table.save(relay)
        late = f"{format_duration(state.log_time - relay.heard_to)} behind" if relay.heard_to else "unread"
        why = f"the nodes topic is {late}, so no node with a key is taken to be silent"
        state.report("held", why, by="nodes_unread")
    return False


def only_on_its_node(kill: Decision) -> Decision:
    """The node may have borrowed the name of a task elsewhere, which a receiver that kills by name would end."""
    return kill._replace(extras=lambda: kill.extras() | {"unconfirmed": True})


def note_claims(review: Review, attempt: Attempt) -> None:
    """A report often comes just before the record that puts the task on its node, so that has `grace` to come."""
    for claim in attempt.claims:
        has_left = claim.node == attempt.former_node
        if has_left and not claim.is_alive:
            continue
        elsewhere = attempt.intended_node is not None and not has_left
        wait = 0 if elsewhere else review.settings.grace
        if review.lasted(f"claim {claim.node}", wait) and review.is_new(f"claim_told {claim.node}"):
            where = f"it is on {attempt.node}" if attempt.node else "its record names no node"
            why = f"{claim.node} reports it {claim.state}, but {where}, so that changes nothing"
            review.context.report("not_its_work", why, **attempt.names() | {"node": claim.node})
