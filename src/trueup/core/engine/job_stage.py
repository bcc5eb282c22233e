"""The job stage: processes one partition of the journal."""

from typing import Final

from trueup.core.accounting.balance import balance
from trueup.core.accounting.contributions import refresh_attempt
from trueup.core.engine import approvals, budget, commands, failures, reviews, scans, sweeps
from trueup.core.engine.context import ScanKind
from trueup.core.engine.job_context import JobContext
from trueup.core.engine.records import Health, Layout
from trueup.core.engine.stage import Stage
from trueup.core.ingest import definitions, intents, nodes, reports, resets, sightings, syncs
from trueup.core.rules import holds, orphans
from trueup.core.settings import changed_settings
from trueup.core.state import keys
from trueup.core.state.attempts import Attempt
from trueup.core.state.base import Subject, order_of
from trueup.core.state.jobs import Group, Job, Placement, Slot
from trueup.core.state.nodes import Node
from trueup.core.state.shard import Budget, GivenFinding, Scan, Sweep
from trueup.core.state.table import Table
from trueup.core.state.witnesses import Sighting
from trueup.messages import events
from trueup.messages.common import AnyIntent, AnyStatus, Common, CommonIntent, CommonStatus, in_full
from trueup.messages.internal import (
    AnyEvent,
    Barrier,
    DamagedGroup,
    DamagedIntent,
    DamagedJob,
    NodeReport,
    Origin,
    SettledSync,
)

_BROADCASTS: Final = (
    "tick",
    "barrier",
    "settled_sync",
    "node_report",
    "group",
    "damaged_group",
    "policy",
    "pause",
    "enforce",
    "reset",
    "sighted",
    "witness_report",
    "covered",
)


class JobStage(Stage):
    def __init__(self, table: Table, layout: Layout, partition: int) -> None:
        self.state = JobContext(table, layout, partition)
        super().__init__(self.state)

    def health(self) -> Health:
        progress, totals = self.state.progress, self.state.totals
        contested = holds.awaited_epoch(totals) or totals.contested
        return Health(
            progress.rules,
            dict(progress.stale),
            totals.set_aside,
            contested,
            self.is_gated,
            progress.skew,
        )

    def _switch(self, version: int) -> None:
        super()._switch(version)
        if self.rules.forget_slots:
            self.state.scan(ScanKind.TRIM, Job.TAG)

    def _review_all(self) -> None:
        for bucket in (Budget.TAG, GivenFinding.TAG, Group.TAG, Node.TAG):
            self.state.scan(ScanKind.REVIEW, bucket)
        self.state.scan(ScanKind.REFRESH, Job.TAG)

    def _receive(self, event: AnyEvent | Common, origin: Origin | None) -> None:
        state = self.state
        try:
            if type(event) is CommonIntent and state.is_home_of(event.job):
                self._on_intent(event)
            elif type(event) is CommonStatus and state.is_home_of(event.job or event.task):
                self._on_status(event)
            else:
                self._dispatch(in_full(event), origin)
        except Exception as error:
            failures.set_aside(state, getattr(event, "job", None), error)

    def _dispatch(self, event: AnyEvent, origin: Origin | None) -> None:
        state = self.state
        # The commonest events first.
        if type(event) is events.Intent and state.is_home_of(event.job):
            self._on_intent(event)
        elif type(event) is events.Status and state.is_home_of(event.key):
            self._on_status(event)
        elif origin is not None and origin.topic == "cluster" and event.type in _BROADCASTS:
            self._receive_broadcast(event)
        elif event.type == "start":
            state.scan(ScanKind.RESTART, keys.OPEN_COMMANDS)
        elif not self._pass_on(event):
            self._receive_own(event)

    def _receive_own(self, event: AnyEvent) -> None:
        state = self.state
        if isinstance(event, DamagedIntent):
            job = state.job(event.job)
            self._reconsider(job, intents.apply_damaged_intent(state, job, event))
        elif isinstance(event, events.Job):
            definitions.apply_job(state, event)
        elif isinstance(event, events.Ack):
            self._on_ack(event)
        elif isinstance(event, events.Approval):
            approvals.apply_approval(state, event)
        elif isinstance(event, DamagedJob):
            definitions.apply_damaged_job(state, event)
        elif isinstance(event, events.NoticeEvent):
            reports.apply_notice(state, event)
        elif isinstance(event, events.Reset) and (known := state.table.named(Job, event.key)) is not None:
            resets.take_up(state, known)

    def _receive_broadcast(self, event: AnyEvent) -> None:
        state = self.state
        sightings.receive(state, event)
        match event:
            case Barrier():
                syncs.answer_barrier(state, event)
            case SettledSync():
                syncs.apply_sync(state, event)
            case NodeReport():
                nodes.apply_node_report(state, event)
            case events.Group():
                definitions.apply_group(state, event)
            case DamagedGroup():
                definitions.apply_damaged_group(state, event)
            case events.Reset(epoch=int(epoch)):
                resets.reset_epoch(state, epoch)
            case events.Reset():
                self._receive_own(event)
            case events.Pause():
                state.set_pause(event)
                state.scan(ScanKind.REVIEW, keys.OPEN_COMMANDS)
            case events.Enforce():
                state.set_level(event)
                state.scan(ScanKind.REVIEW, keys.OPEN_COMMANDS)
            case events.Policy():
                self._on_policy(event)

    def _on_policy(self, event: events.Policy) -> None:
        state, before = self.state, self.state.controls.policy
        if affected := state.set_policy(event):
            syncs.check_mass_unknown(state)
        if "tasks" in affected:
            if state.rules.policy_in_slices:
                changed = changed_settings(before, state.controls.policy)
                sweeps.begin(state, changes_exclusion="at_most_one" in changed)
            self._review_all()
        elif "commands" in affected:
            state.scan(ScanKind.REVIEW, Budget.TAG)
            state.scan(ScanKind.REVIEW, keys.OPEN_COMMANDS)

    def _on_intent(self, event: AnyIntent) -> None:
        job = self.state.job(event.job)
        if (attempt := intents.apply_intent(self.state, job, event)) is not None:
            self._reconsider(job, attempt)

    def _on_status(self, event: AnyStatus) -> None:
        state = self.state
        job_name, task, number, reported, node = event.job, event.task, event.attempt, event.state, event.node
        if node is not None and state.rules.node_findings:
            nodes.note_speaker(state, node, reported)
        if job_name is None:
            reports.note_unattributed(state, event)
        elif reports.is_recognised(state, reported, job_name, task, number, node):
            job = state.job(job_name)
            attempt = state.attempt(job, task, number)
            order, signed = order_of(event, state.event_time), event.signed_with is not None
            if reports.apply_report(state, attempt, reported, node, order, signed=signed):
                self._reconsider(job, attempt)

    def _on_ack(self, event: events.Ack) -> None:
        row, command = commands.answer(self.state, event) or (None, None)
        if isinstance(row, Attempt) and command and command.action == "adopt" and command.tries_ended:
            row.adoption_refused = True
            self._reconsider(self.state.job(row.job), row)

    def _reconsider(self, job: Job, attempt: Attempt) -> None:
        state = self.state
        refresh_attempt(state, job, attempt)
        if state.progress.scans or state.progress.review_queue or job.unbalanced or job.set_aside:
            state.enqueue_review(attempt)
        else:
            reviews.review_attempt(state, job, attempt)

    def _visit(self, scan: Scan, row: Subject) -> None:
        state, sweep = self.state, self.state.sweep
        if isinstance(row, Sweep):
            sweeps.end(state, row)
        elif sweep is None or sweep.left <= 0:
            self._visit_in_job(scan, row)
        else:
            if not (skipped := scan.visit == ScanKind.REFRESH and sweeps.may_skip(state, sweep, row)):
                self._visit_in_job(scan, row)
            sweeps.count(state, sweep, row, skipped=skipped)

    def _visit_in_job(self, scan: Scan, row: Subject) -> None:
        try:
            scans.visit(self.state, scan, row)
        except Exception as error:
            failures.set_aside(self.state, getattr(row, "job", None), error, row)

    def _review(self, row: Subject) -> None:
        state = self.state
        match row:
            case Attempt() | Job() | Slot() | Placement() | Sighting():
                try:
                    self._review_in_job(state.job(row.job), row)
                except Exception as error:
                    failures.set_aside(state, row.job, error, row)
            case Node():
                reviews.review_node(state, row)
            case Group():
                reviews.review_group(state, row)
            case GivenFinding():
                reviews.review_given_finding(state, row)
            case Sweep():
                sweeps.go_on(state, row)
            case Budget():
                if waiting := budget.next_to_serve(state, row.job, holds.most_per_minute(state, row.job)):
                    self._review(waiting)

    def _review_in_job(self, job: Job, row: Subject) -> None:
        state = self.state
        if job.set_aside:
            failures.park(state, row)
            return
        # A job has as many placements and sightings as there are nodes, and reviewing one makes no more work.
        if (state.progress.work or 0) > failures.MUCH_WORK and not isinstance(row, Placement | Sighting):
            failures.count_review(state, job)
        match row:
            case Attempt():
                reviews.review_attempt(state, job, row)
            case Job() if row.unbalanced:
                balance(state, row)
            case Job():
                reviews.review_job(state, row)
            case Slot():
                reviews.review_slot(state, job, row)
            case Sighting():
                orphans.review_sighting(state, job, row)
            case Placement():
                reviews.review_placement(state, job, row)
