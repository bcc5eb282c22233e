"""Ways to break the rules, one at a time. Each is an edit of one function's source, and the promise that it breaks."""

import inspect
import textwrap
from contextlib import contextmanager
from typing import NamedTuple

from trueup.core.engine import review
from trueup.core.ingest import barrier, intents
from trueup.core.rules import counts, evidence, groups, kills, nodes, reaping, repairs, starts
from trueup.core.state.base import EventOrder


class Break(NamedTuple):
    function: object
    old: str
    new: str
    promise: str
    fault: str | None = None
    """For a break that shows rarely: a fault that every seed is given throughout, to shorten the search."""


BREAKS = {
    "a doubt needs no sync to confirm it": Break(
        review.Review.once_confirmed,
        'decision if condition.phase == "confirmed" else None',
        "decision",
        "wrong_kill",
    ),
    "a sync waits for only one partition": Break(
        barrier.on_reply, "== state.layout.partitions", ">= 1", "wrong_kill", "partition_stalls"
    ),
    "a silent node is down at once": Break(nodes.after_silence, " + wait", "", "wrong_kill"),
    "mass silence is believed": Break(nodes.after_silence, "not counters.mass_silence", "True", "wrong_kill"),
    "any inventory proves an omission": Break(
        evidence.omission_counts_from, "attempt.placed_at + (", "0 * (", "wrong_kill", "messages_delayed"
    ),
    "one holder too many is surplus": Break(counts.excess, "- job.surge", "- job.surge + 1", "wrong_kill"),
    "at_most_one trusts a node that is only down": Break(
        evidence.is_off, " and not settings.at_most_one", "", "wrong_kill"
    ),
    "at_most_one refills beside a live attempt": Break(
        counts._may_refill, " or slot.may_be_running", "", "ran_twice"
    ),
    "a group does not keep its job": Break(reaping.is_unused, " and not job.groups", "", "wrong_reap"),
    "a late event replaces a newer one": Break(EventOrder.is_stale, "known is None", "True", "never_settled"),
    "zombies are left alone": Break(kills.kill, "return zombie(case)", "return None", "never_settled"),
    "a task outlives its group": Break(groups.not_in_group, "group is None or", "True or", "never_settled"),
    "lost work is never closed": Break(repairs.died_running, "case.over and", "False and", "never_settled"),
    "a new epoch removes no record": Break(
        intents.expire_record, "epoch is None or", "True or", "never_settled"
    ),
    "a running task is probed for ever": Break(
        starts.has_not_started, '== "pending"', "is not None", "never_quiet"
    ),
}


@contextmanager
def broken(change):
    """The function's code is replaced in place, so that every importer of it gets the broken one."""
    function, sound = change.function, change.function.__code__
    source = textwrap.dedent(inspect.getsource(function))
    assert source.count(change.old) == 1, f"{function.__name__} has changed: write this break anew"
    scope = {}
    exec(
        "from __future__ import annotations\n" + source.replace(change.old, change.new),
        function.__globals__,
        scope,
    )
    function.__code__ = scope[function.__name__].__code__
    try:
        yield
    finally:
        function.__code__ = sound
