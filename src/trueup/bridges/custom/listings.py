"""What has changed between the lists that the programs print. It does no I/O."""

from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple, Self

import orjson

from trueup.bridges.custom.events import Jobs, is_momentary, jobs_of, subject_of
from trueup.bridges.custom.model import BridgeFile, Source
from trueup.bridges.sdk import Fields, Summary, Translation, Update, to_millis
from trueup.messages import Command, Event, Group, Intent, Job, Status

Subject = tuple[Hashable, ...]
_ALIVE = ("pending", "running")


class Round(NamedTuple):
    """One run of each program that was due."""

    lists: list[tuple[Source, list[Event]]]
    fresh: bool
    """It took less than `max_age`."""
    whole: bool
    """Every program ran and gave its whole list, and a sync will follow. Only then does an absence count."""


class Listings(Translation):
    def __init__(self, file: BridgeFile, epoch: int, patience: float) -> None:
        super().__init__(epoch if file.uses_epochs else 0)
        self.complete = bool(file.scheduler)
        self._file, self._jobs = file, Jobs(file, patience)
        self._told: dict[Subject, Event] = {}
        # The node of each attempt that must be closed when it leaves its list.
        self._open: dict[Subject, Any] = {}
        self._missed_once: set[Subject] = set()
        self._asked: dict[Subject, Any] = {}
        self._answering: dict[Subject, Any] = {}
        self._lists_tasks = any(each.complete for each in file.executors)
        self._only_lists = bool(file.executors) and all(e.command and e.is_complete for e in file.executors)
        self._first = True

    def parse(self, part: Fields) -> Update:
        raise ValueError("lists come whole, through `take`")

    def summary(self) -> Summary:
        programs = len({each.command for each in self._file.programs})
        return Summary({"topic": len({e.name for e in self._file.source if e.topic}), "program": programs})

    @property
    def nodes(self) -> list[str]:
        """What is kept over a restart, since no later list shows what left in the meantime."""
        jobs = [["job", job] for job in self._jobs.declared] if self._file.uses_epochs else []
        return [orjson.dumps(each).decode() for each in (*jobs, *([*s, n] for s, n in self._open.items()))]

    def opening_events(self, earlier: Self | None, earlier_nodes: Iterable[str]) -> list[Event]:
        for kind, *names in map(orjson.loads, (*earlier_nodes, *(earlier.nodes if earlier else ()))):
            if kind == "job":
                self.declare(names)
            elif any(each.is_scheduler == (kind == "intent") for each in self._file.programs):
                self._open[kind, *names[:-1]] = names[-1]
        return self.take_events()

    def declare(self, jobs: Iterable[str]) -> None:
        if self._jobs.needed:
            self._send(
                self._jobs.definition(job, self.now) for job in sorted(set(jobs) - self._jobs.declared)
            )

    def ask(self, command: Command) -> None:
        """The answer comes from a run that has not begun yet, since the last may be older than the task."""
        if command.task is not None and any(each.command for each in self._file.executors):
            self._asked["status", command.job, command.task, command.attempt or 0] = command.node

    def answer_probe(self, probe: Command) -> bool:
        self.ask(probe)
        return not any("probe" in each.on for each in self._file.action)

    def begin_round(self) -> None:
        self._answering |= self._asked
        self._asked = {}

    def take(self, taken: Round) -> None:
        listed: dict[Subject, Event] = {}
        for source, events in sorted(taken.lists, key=lambda each: not each[0].is_scheduler):
            for event in events:
                listed[subject := subject_of(event)] = self._jobs.with_settings(event)
                self._note(source, subject, event)
        if taken.whole:
            self._forget_all_but(listed)
        self.declare(jobs_of(list(listed.values())))
        for subject, event in listed.items():
            if self._is_news(subject, event, taken):
                self._send([event])
            self._told[subject] = event
        if taken.whole:
            self._close_all_but(listed)

    def _note(self, source: Source, subject: Subject, event: Event) -> None:
        if isinstance(event, Status):
            self._lists_tasks, is_open = True, event.state in _ALIVE
        elif isinstance(event, Intent):
            is_open = event.want != "finished" and not self._file.uses_epochs
        else:
            return
        if is_open and source.is_complete:
            self._open[subject] = event.node
        else:
            self._open.pop(subject, None)

    def _is_news(self, subject: Subject, event: Event, taken: Round) -> bool:
        if not is_momentary(event):
            # trueup forgets a notice that is not repeated.
            asked = taken.whole and subject in self._answering
            return asked or event.type == "notice" or event != self._told.get(subject)
        if not taken.fresh or event.at is None:
            return taken.fresh
        # A row's own time proves life by moving, whatever its clock says.
        earlier = self._told.get(subject)
        return (
            event.at != earlier.at if earlier else self.now - to_millis(event.at) <= self._file.max_age * 1000
        )

    def _forget_all_but(self, listed: dict[Subject, Event]) -> None:
        gone = self._told.keys() - listed.keys()
        if self._file.uses_epochs and any(subject[0] in ("intent", "job", "group") for subject in gone):
            # Unlike a `finished` record, this leaves a live task unknown, under every brake on such kills.
            self.epoch = max(self.epoch + 1, self.now)
            gone |= {subject for subject in self._told if subject[0] in ("intent", "job", "group")}
            jobs, self._jobs.declared = self._jobs.declared, set()
            # The lists name their own jobs again, and a topic does not.
            self.declare(jobs if any(each.topic for each in self._file.executors) else ())
        for subject in gone:
            del self._told[subject]

    def _close_all_but(self, listed: dict[Subject, Event]) -> None:
        absent = {subject: node for subject, node in self._open.items() if subject not in listed}
        if self._only_lists and self._lists_tasks:
            absent = {s: node for s, node in self._answering.items() if s not in listed} | absent
        missed_before, self._missed_once, self._answering = self._missed_once, set(), {}
        for subject, node in absent.items():
            names: Fields = dict(zip(("job", "task", "attempt"), subject[1:], strict=True)) | {"node": node}
            if subject[0] == "status":
                self.emit(Status(**names, state="lost"))
            elif subject in missed_before:
                # A word that trueup does not know makes it leave the task alone.
                self.emit(Intent(**names, want="finished" if self._file.is_complete else "unlisted"))
            else:
                self._missed_once.add(subject)
                continue
            self._open.pop(subject, None)
        if self._first:
            # Another copy may have seen these alive, and trueup asks only about a task that it has never seen.
            for subject, event in listed.items():
                status = ("status", *subject[1:])
                if (
                    isinstance(event, Intent)
                    and event.want in ("running", "stopping")
                    and status not in listed
                ):
                    self._asked[status] = event.node
        self._first = False

    def _send(self, events: Iterable[Event]) -> None:
        for event in events:
            has_epoch = self.epoch and isinstance(event, Intent | Job | Group)
            self.emit(event.model_copy(update={"epoch": self.epoch}) if has_epoch else event)
