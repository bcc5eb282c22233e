"""`trueup check`: what is wrong in a cluster at one moment."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Literal, NamedTuple

from trueup.bridges.runtime.judging import Verdict, judge
from trueup.bridges.runtime.listing import list_once
from trueup.bridges.runtime.reading import RecordReader
from trueup.bridges.runtime.recording import Recording
from trueup.bridges.runtime.sampling import without_sound_tasks
from trueup.bridges.runtime.sending import now_millis
from trueup.bridges.sdk import Bridge, Problem, SchedulerView, Summary, Translation, counted
from trueup.errors import TrueupError
from trueup.files.opening import Source
from trueup.messages import Command, Event, Finding, Intent, Job, Node, Status, Sync

if TYPE_CHECKING:
    from trueup.bridges.sdk.live import KafkaCluster

# What has no time of its own is taken to have been so for this much longer than the patience.
_LONG_AGO = 86_400_000
_CONFIRMED_AFTER = 60_000
_REMEDIES = {
    "kill": "stop it on its node",
    "release": "let it start, since its predecessor has ended",
    "requeue": "have the scheduler run it again",
    "place": "have the scheduler start it",
    "cancel": "cancel it in the scheduler",
    "finalize": "close the scheduler's record of it",
    "adopt": "add it to the scheduler's records",
    "reap": "delete the job",
}
# These tell of the sending of commands, or of what a summary says was not read. A ghost has its command.
_NOT_DRIFT = ("held", "stuck", "refused", "node_unheard", "ghost")
# Whichever came last tells how a witness's task stands.
_OF_A_SIGHTING = ("orphan", "duplicate", "orphan_ended")
_NODE_STATES = {"node_unknown": ("unknown",), "node_down": ("down", "gone")}

_Subject = tuple[str | None, str | None]
"""A job and a task; a job alone; or, with no job, a node."""


class Report(NamedTuple):
    at: int
    problems: list[Problem]
    summary: Summary
    unreadable: int
    system: str | None = None
    """The running system that was listed, if one was."""

    @property
    def result(self) -> Literal["healthy", "drift", "unknown"]:
        if self.problems:
            return "drift"
        return "unknown" if self.unreadable or not self.summary.read else "healthy"


def check_files(
    bridge: Bridge,
    sources: Iterable[Source],
    patience: float,
    at: int | None,
    complain: Callable[[str], None],
) -> Report:
    recording = Recording(bridge, sources, complain, patience)
    translation, reader = recording.translation, recording.reader
    if isinstance(translation, SchedulerView):
        events = list(_apply_all(reader, translation, sources))
    else:
        events = [(event, time or None) for event, time in recording]
    if not reader.understood and not reader.rejected:
        raise TrueupError("the input is empty")
    return _report(translation, events, at or now_millis(), patience, reader.rejected)


async def check_live(
    bridge: Bridge, patience: float, complain: Callable[[str], None], kafka: "KafkaCluster | None" = None
) -> Report:
    # Whatever changes during a long listing is then too recent to count.
    began = now_millis()
    listing = await list_once(bridge, kafka, patience, complain)
    events = [] if isinstance(listing.translation, SchedulerView) else listing.events(began)
    report = _report(listing.translation, events, began, patience, listing.rejected)
    return report._replace(system=listing.system)


def _apply_all(
    reader: RecordReader, view: SchedulerView, sources: Iterable[Source]
) -> Iterator[tuple[Event, int | None]]:
    """Only the view's last state matters, and the events of trueup's own that were among the records."""
    for record in reader.records(sources):
        view.now = max(view.now, record.time or 0)
        reader.apply(record)
        view.drop_events()
        if record.event is not None:
            yield record.event, record.time or view.now or None


def _report(
    translation: Translation,
    events: list[tuple[Event, int | None]],
    now: int,
    patience: float,
    unreadable: int,
) -> Report:
    summary = translation.summary()
    due = now - round(patience * 1000)
    sync = Sync(epoch=translation.epoch) if translation.complete else None
    ask_rules = partial(judge, now=now, patience=patience, sync=sync)
    own: list[Problem] = []
    if isinstance(translation, SchedulerView):
        translation.advance(now)
        own, from_view_alone = translation.problems(), not events
        events = sorted([*translation.dated_events(), *events], key=lambda each: each[1] or due - _LONG_AGO)
        timeline = [(event, time or due - _LONG_AGO) for event, time in events]
        verdict = ask_rules(without_sound_tasks(timeline, ask_rules) if from_view_alone else timeline)
    elif translation.undated_is_old:
        long_ago = min([due - _LONG_AGO, *(time for _, time in events if time)]) - 2 * _CONFIRMED_AFTER
        events = sorted(events, key=lambda each: each[1] or long_ago)
        timeline = [(event, long_ago) for event, time in events if not time]
        # A job's own patience begins only when its doubt is confirmed.
        timeline += [(sync, long_ago + _CONFIRMED_AFTER)] if sync and timeline else []
        verdict = ask_rules([*timeline, *((event, time) for event, time in events if time)])
    else:
        verdict = ask_rules((event, time or now) for event, time in events)

    history = _History(events)
    problems = [problem for problem in own if (problem.since or 0) <= due]
    problems += _from_commands(verdict, translation, history, {(each.job, each.task) for each in own})
    recent = {(each.job, each.task) for each in verdict.too_recent} | {(each.job, each.task) for each in own}
    named = {(each.job, each.task) for each in problems}
    problems += _from_findings(verdict, history, named | recent, due)
    unchecked = list(summary.unchecked)
    if recent := recent - named:
        unchecked.append(f"{counted(len(recent), 'change')} that may still be in progress")
    if unreadable:
        unchecked.append(f"{counted(unreadable, 'unreadable record')}")
    problems.sort(key=lambda each: (each.job or "", each.task or "", each.node or "", each.kind))
    return Report(now, problems, summary._replace(unchecked=unchecked), unreadable)


class _History:
    """When each subject last changed, and how it was left."""

    def __init__(self, events: Iterable[tuple[Event, int | None]]) -> None:
        self.changed: dict[_Subject, int | None] = {}
        self.nodes: dict[str, str] = {}
        self._tasks: dict[_Subject, Status] = {}
        said: dict[tuple[str, _Subject], object] = {}
        for event, time in events:
            subject: _Subject
            if isinstance(event, Intent):
                subject, what = (event.job, event.task), (event.attempt, event.want, event.hold)
            elif isinstance(event, Status):
                subject, what = (event.job, event.task), (event.attempt, event.state, False)
                self._tasks[subject] = event
            elif isinstance(event, Job):
                subject, what = (event.job, None), (0, "", event.stopped)
            elif isinstance(event, Node):
                subject, what = (None, event.node), (0, event.state, False)
                self.nodes[event.node] = event.state
            else:
                continue
            if said.get((event.type, subject)) != what:
                said[event.type, subject], self.changed[subject] = what, time

    def since(self, command: Command) -> int | None:
        subjects = [(command.job, command.task)]
        subjects += [(None, command.node)] if command.reason in ("lost", "group") else []
        subjects += [(command.job, None)] if command.reason == "job_stopped" else []
        return max(filter(None, map(self.changed.get, subjects)), default=None)

    def alive_by_node(self) -> dict[str | None, set[_Subject]]:
        found: dict[str | None, set[_Subject]] = {}
        for subject, status in self._tasks.items():
            if status.state in ("pending", "running"):
                found.setdefault(status.node, set()).add(subject)
        return found


def _from_commands(
    verdict: Verdict, translation: Translation, history: _History, explained: set[_Subject]
) -> Iterator[Problem]:
    """The bridge's own account of a task is the fuller one."""
    for command in verdict.commands:
        if command.task is None or (command.job, command.task) not in explained:
            remedy = _REMEDIES.get(command.action, command.action)
            why, fix = translation.advise(command) or (command.why, remedy)
            yield Problem(
                command.reason, why, fix, history.since(command), command.job, command.task, command.node
            )


def _from_findings(
    verdict: Verdict, history: _History, covered: set[_Subject], due: int
) -> Iterator[Problem]:
    """A finding tells of a moment, so it counts only if its subject has not changed since."""
    alive = history.alive_by_node()
    latest: dict[object, Finding] = {
        (each.kind in _OF_A_SIGHTING or each.kind, each.job, each.task, each.node): each
        for each in verdict.findings
        if each.kind not in _NOT_DRIFT
    }
    for finding in (each for each in latest.values() if each.kind != "orphan_ended"):
        of_node = finding.job is None and finding.task is None
        subject = (None, finding.node) if of_node else (finding.job, finding.task)
        since, found = history.changed.get(subject), round(finding.time.timestamp() * 1000)
        if (finding.task is not None and subject in covered) or (since or 0) > min(due, found):
            continue
        why, fix = finding.why, "see this kind of finding in the manual"
        if finding.kind in _NODE_STATES:
            # A node that is away and has nothing on it is no drift.
            state, stranded = history.nodes.get(finding.node or ""), alive.get(finding.node, set()) - covered
            if state not in _NODE_STATES[finding.kind] or not stranded:
                continue
            why = f"the node is {state}, with {counted(len(stranded), 'task')} still recorded as alive on it"
            fix = "bring the node back; or once it is off, remove it from the cluster"
        yield Problem(finding.kind, why, fix, since, finding.job, finding.task, finding.node)
