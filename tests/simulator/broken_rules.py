"""Ways to break the rules, one at a time, each with the promise that it breaks."""

import inspect
import textwrap
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple
from unittest.mock import patch

from trueup.core.engine import commands, context, gates, review, stage
from trueup.core.ingest import barrier, definitions, intents
from trueup.core.rules import (
    controls,
    counts,
    evidence,
    groups,
    holds,
    kills,
    nodes,
    reaping,
    repairs,
    starts,
)
from trueup.core.state.base import EventOrder
from trueup.messages.versions import rules_of
from trueup.simulator.owner import Owner


class Break(NamedTuple):
    apply: object
    """Gives a context in which the rules are broken."""
    promise: str
    fault: str | None = None
    """For a break that shows rarely: a fault that every seed is given, to shorten the search."""
    policy: tuple = ()
    """Settings to put back to their defaults, where the simulator's short ones would hide the break."""


def edit(function, old, new, *rest):
    return Break(lambda: edited(function, old, new), *rest)


def undo(gate, *rest):
    return Break(lambda: without(gate), *rest)


BREAKS = {
    "a doubt needs no sync to confirm it": edit(
        review.Review.once_confirmed,
        'decision if condition.phase == "confirmed" else None',
        "decision",
        "wrong_kill",
    ),
    "a sync waits for only one partition": edit(
        barrier.on_reply, "== state.layout.partitions", ">= 1", "wrong_kill", "partition_stalls"
    ),
    "a silent node is down at once": edit(nodes.after_silence, "since + wait", "since", "wrong_kill"),
    "mass silence is believed": edit(nodes.after_silence, "not counters.mass_silence", "True", "wrong_kill"),
    "any inventory proves an omission": edit(
        evidence.omission_counts_from, "attempt.placed_at + (", "0 * (", "wrong_kill", "messages_delayed"
    ),
    "one holder too many is surplus": edit(counts.excess, "- job.surge", "- job.surge + 1", "wrong_kill"),
    "at_most_one trusts a node that is only down": edit(
        evidence.is_off, " and not settings.at_most_one", "", "wrong_kill"
    ),
    "at_most_one refills beside a live attempt": edit(
        counts._may_refill, " or slot.may_be_running", "", "ran_twice"
    ),
    "a group does not keep its job": edit(reaping.is_unused, " or job.groups", "", "wrong_reap"),
    "a late event replaces a newer one": edit(EventOrder.is_stale, "known is None", "True", "never_settled"),
    "zombies are left alone": edit(kills.kill, "else zombie(case)", "else None", "never_settled"),
    "a task outlives its group": edit(groups.not_in_group, "group is None or", "True or", "never_settled"),
    "lost work is never closed": edit(repairs.died_running, "case.over and", "False and", "never_settled"),
    "a new epoch removes no record": edit(
        intents.expire_record, "epoch is None or", "True or", "never_settled"
    ),
    "a running task is probed for ever": edit(
        starts.has_not_started, '== "pending"', "is not None", "never_quiet"
    ),
    "a pause waits its turn in the log": edit(
        gates._early,
        "PauseRule.sent_at(control, sent)",
        "None",
        "not_stopped",
        "pause_with_backlog",
    ),
    "a shadow waits its turn in the log": edit(
        controls._for_job, "control.policy is not None", "False", "not_stopped", "shadow_with_backlog"
    ),
    "a record that is begun takes no gate": edit(
        Owner._take_turn,
        "if effects.commands and",
        "if effects.commands and not self.is_mid_record and",
        "not_stopped",
        "pause_with_backlog",
    ),
    "a shard that is behind sends": edit(
        commands._try, "gates.is_behind(context)", "False", "stale_view", "backlog_withdraws_kills"
    ),
    "what a gate held is never sent": edit(
        gates.on_own_record,
        "context.scan(ScanKind.RELEASE, keys.AWAITING_CATCH_UP)",
        "pass",
        "never_settled",
        "worker_outage",
    ),
    "a clock that steps back makes records stale": undo(
        "steady_clock", "not_stopped", "broker_clock_steps_back"
    ),
    "timers freeze after a clock was ahead": undo("steady_clock", "never_settled", "broker_clock_far_ahead"),
    "a clock that leaps ahead is believed": undo("log_gaps", "wrong_kill", "broker_clock_far_ahead"),
    "a wild epoch is believed": undo("guarded_epochs", "wrong_kill", "wild_epoch"),
    "a second scheduler is believed": edit(
        holds._for_epochs, "totals.contested is not None", "False", "wrong_kill", "second_scheduler"
    ),
    "a job of an old epoch is believed": edit(
        definitions._is_of_old_epoch, "state.rules.guarded_epochs", "False", "wrong_kill", "job_of_old_epoch"
    ),
    "a reset does nothing": edit(
        barrier.on_reset, "counters = state.counters", "return", "never_settled", "wild_epoch"
    ),
    "an unreadable job is dropped": undo("unreadable_definitions", "wrong_kill", "unreadable_job"),
    "an unreadable group is dropped": edit(
        holds._for_unreadable, "group is not None", "False", "wrong_kill", "unreadable_group"
    ),
    "an unreadable definition has no order": edit(
        definitions._precedes, "one is not None", "False", "never_settled", "unreadable_job"
    ),
    "a misshapen policy lifts shadow": undo("strict_policies", "not_stopped", "misshapen_policy"),
    "a retry is a zombie": undo("retries_are_reuse", "wrong_kill", "retry_under_same_attempt"),
    "the old node speaks for the new": undo("records_move", "wrong_kill", "record_moves"),
    "idle nodes hold mass silence": undo("idle_nodes_leave", "never_settled", "idle_nodes_leave"),
    "an early inventory is not asked for again": undo(
        "early_inventories", "never_settled", "early_inventory", ("inventory_every",)
    ),
    "a refused kill delays the next": undo(
        "new_reason_new_command", "never_settled", "kill_refused", ("start_over",)
    ),
}

# Where the search for a break that shows rarely begins. If the simulator changes, it only takes longer.
FIRST_SEEDS = {
    "a sync waits for only one partition": 107,
    "a silent node is down at once": 9,
    "mass silence is believed": 9,
    "any inventory proves an omission": 16,
    "at_most_one trusts a node that is only down": 25,
    "a late event replaces a newer one": 15,
    "a new epoch removes no record": 13,
    "an unreadable job is dropped": 10,
    "a retry is a zombie": 16,
}


@contextmanager
def without(gate):
    def rules(version):
        return replace(rules_of(version), **{gate: False})

    with patch.object(stage, "rules_of", rules), patch.object(context, "rules_of", rules):
        yield


@contextmanager
def edited(function, old, new):
    """The function's code is replaced in place, so that every importer of it gets the broken one."""
    sound = function.__code__
    source = textwrap.dedent(inspect.getsource(function))
    assert source.count(old) == 1, f"{function.__name__} has changed: write this break anew"
    scope = {}
    exec(
        "from __future__ import annotations\n" + source.replace(old, new),
        function.__globals__,
        scope,
    )
    function.__code__ = scope[function.__name__].__code__
    try:
        yield
    finally:
        function.__code__ = sound
