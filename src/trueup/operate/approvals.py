"""The commands that wait for a person, and sending that person's word."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from trueup.core.inspect import SightingView, SlotView, TaskView
from trueup.log.shards import CLUSTER, Shard
from trueup.messages import Approval
from trueup.messages.limits import MAX_APPROVED_COMMANDS
from trueup.operate.delivery import Change, Delivery, deliver
from trueup.operate.link import Link
from trueup.operate.state import State

AWAITING = ("approval", "mass_unknown")


class Waiting(NamedTuple):
    id: str
    held_by: str
    action: str
    reason: str
    job: str | None
    task: str | None
    attempt: int | None
    slot: int | None
    node: str | None
    since: int


def list_waiting(state: State) -> list[Waiting]:
    """With those that were rejected, the oldest first."""
    waiting = [
        Waiting(
            each.id, each.held_by or "", each.action, each.reason, view.job, view.task,
            view.attempt if isinstance(view, TaskView | SightingView) else None,
            view.slot if isinstance(view, SlotView) else None,
            view.node, each.since - state.cluster.health.skew,
        )
        for view, each in state.withheld(*AWAITING, "rejected")
    ]  # fmt: skip
    return sorted(waiting, key=lambda each: (each.since, each.job or "", each.task or "", each.id))


async def decide(
    link: Link, state: State, commands: Sequence[Waiting], seconds: float, **fields: Any
) -> tuple[Delivery, int]:
    """Returns how it went, and how many of the commands had closed since `state` was read."""
    ids: defaultdict[tuple[str | None, str | None], list[str]] = defaultdict(list)
    for each in commands:
        ids[each.job, None if each.job else each.node].append(each.id)
    events: defaultdict[Shard, list[Approval]] = defaultdict(list)
    for (job, node), some in ids.items():
        events[link.shard_of(job) if job else CLUSTER] += [
            Approval(job=job, node=node, commands=some[start : start + MAX_APPROVED_COMMANDS], **fields)
            for start in range(0, len(some), MAX_APPROVED_COMMANDS)
        ]
    deliveries, closed = [], 0
    for shard, (*before, last) in sorted(events.items()):
        delivery = await deliver(link, Change(last, (), None, lambda _: True, before), seconds, lambda: None)
        deliveries.append(delivery)
        if delivery.taken:
            after, earlier = delivery.row.health.stale, state.summaries[shard].health.stale
            closed += after.get("approval", 0) - earlier.get("approval", 0)
    worst = max(deliveries, key=lambda each: each.result != "taken")
    worst.taken = [shard for each in deliveries for shard in each.taken]
    worst.waiting = [shard for each in deliveries for shard in each.waiting]
    return worst, closed
