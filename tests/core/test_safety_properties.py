"""What must never happen, whatever the log."""

from collections import Counter
from typing import get_args

import pytest
from hypothesis import given

from tests.core.logs import logs, play, random_log, rows, two_partitions
from tests.core.witness import Witness
from trueup.core.state.attempts import Attempt
from trueup.core.state.jobs import Group, Job, Slot
from trueup.core.state.nodes import Node
from trueup.messages import Command, Tick
from trueup.messages.fields import Action
from trueup.messages.reasons import REASONS

pytestmark = pytest.mark.slow


def steps(log):
    """Like `play`, but timers fire before each event is fed, so the rows show what its commands were decided on."""
    pipeline = two_partitions()
    ticked = [step for time, fields in log for step in ((time, {"type": "tick"}), (time, fields))]
    for event, time, outputs in play(ticked, pipeline):
        yield pipeline, event, time, [output for output in outputs if isinstance(output, Command)]


def holds(attempt, job, draining):
    if attempt.exempt or attempt.reused:
        return True
    if attempt.adopted:
        return attempt.found == "alive"
    return attempt.wanted and attempt.found in ("unseen", "alive") and attempt.node not in draining


@given(logs)
def test_holders_and_open_replacements_never_exceed_the_count(log):
    for pipeline, _, _, _ in steps(log):
        attempts, slots = rows(pipeline, Attempt), rows(pipeline, Slot)
        draining = {node.node for node in rows(pipeline, Node) if node.state == "draining"}
        for job in (job for job in rows(pipeline, Job) if job.count is not None):
            own = [attempt for attempt in attempts if attempt.job == job.job]
            done = {slot.number for slot in slots if slot.job == job.job and slot.completed and job.batch}
            held = [*done, *(a.slot for a in own if holds(a, job, draining) and a.slot not in done)]
            refills = [a.slot for a in own for need in a.commands if need.action == "requeue"]
            refills += [slot.number for slot in slots if slot.job == job.job and slot.commands]
            unknown = sum(
                a.found == "alive" and a.want is None and not a.adopted and not a.exempt for a in own
            )
            assert not refills or len(held) + unknown + len(refills) <= job.count
            assert max(Counter(refills).values(), default=0) <= 1
            assert not set(refills) & set(held)


@given(logs)
def test_an_outcome_never_changes(log):
    outcomes = {}
    for pipeline, _, _, _ in steps(log):
        for attempt in rows(pipeline, Attempt):
            identity = attempt.job, attempt.serial
            assert outcomes.get(identity) in (None, attempt.outcome)
            outcomes[identity] = attempt.outcome


@given(logs)
def test_a_completed_batch_slot_never_runs_again(log):
    completed = set()
    for pipeline, event, _, commands in steps(log):
        jobs = {job.job: job for job in rows(pipeline, Job) if job.declared}
        completed = {(job, slot) for job, slot in completed if job in jobs}
        batches = {name for name, job in jobs.items() if job.batch and job.count is not None}
        for a in rows(pipeline, Attempt):
            if a.job in batches and a.outcome == "complete" and a.want and not a.job_deleted:
                completed.add((a.job, a.slot))
        for command in commands:
            if command.action in ("place", "requeue", "adopt") and command.job in batches:
                assert (command.job, command.slot) not in completed, event


@given(logs)
def test_a_job_that_a_group_names_is_never_reaped(log):
    for pipeline, _, _, _ in steps(log):
        named = {group.job for group in rows(pipeline, Group)}
        assert not [job for job in rows(pipeline, Job) if job.commands and job.job in named]


@given(logs)
def test_nothing_is_found_nowhere_while_a_node_is_unknown(log):
    nowhere = set()
    for pipeline, event, _, _ in steps(log):
        before, nowhere = (
            nowhere,
            {(a.job, a.serial) for a in rows(pipeline, Attempt) if a.missing and not a.node},
        )
        if nowhere - before and event.type == "sync":
            assert "unknown" not in [node.state for node in rows(pipeline, Node)]
        elif nowhere - before:
            assert event.type in ("status", "intent")


@given(logs)
def test_every_kill_has_the_evidence_that_its_reason_claims(log):
    witness = Witness()
    for _, event, time, commands in steps(log):
        if not isinstance(event, Tick):
            witness.hear(event, time)
        for command in commands:
            if command.action == "kill":
                assert witness.supports(command), command


def test_the_random_logs_reach_every_action_and_reason():
    commands = [
        command for seed in range(150) for *_, sent in steps(random_log(seed, 120)) for command in sent
    ]
    assert {command.action for command in commands} == set(get_args(Action))
    # One that a setting must turn on ends healthy work on purpose, and has transcripts instead.
    by_default = {reason for reason, info in REASONS.items() if info.enabled_by is None}
    assert {command.reason for command in commands} == by_default
