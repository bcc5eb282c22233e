"""The problems that a bridge finds by itself. Each becomes a notice once it has outlasted the patience."""

from collections.abc import Iterable, Iterator
from functools import partial

from trueup.bridges.sdk.reports import Problem
from trueup.bridges.sdk.translation import Translation
from trueup.messages import NoticeEvent

# trueup forgets a notice that is not repeated within `task_retention`.
_REPEAT_EVERY = 3_600_000

_Key = tuple[str, str | None, str | None, str | None]


class OpenProblems:
    def __init__(self, translation: Translation, patience: float) -> None:
        self._translation, self._patience = translation, round(patience * 1000)
        self._by_subject: dict[str, dict[_Key, Problem]] = {}
        self._due: dict[_Key, int] = {}
        self._sent: set[_Key] = set()

    def __iter__(self) -> Iterator[Problem]:
        return (problem for problems in self._by_subject.values() for problem in problems.values())

    def replace(self, subject: str, problems: Iterable[Problem]) -> None:
        before, now = self._by_subject.pop(subject, {}), self._translation.now
        after = {_key(problem): problem for problem in problems}
        for key, problem in before.items():
            if key in after:
                after[key] = after[key]._replace(since=problem.since)
                continue
            del self._due[key]
            if key in self._sent:
                self._sent.remove(key)
                self._translation.emit(_notice(problem, cleared=True))
        if after:
            self._by_subject[subject] = after
        for key, problem in after.items():
            if key not in before:
                self._send_at(min(problem.since or now, now) + self._patience, subject, key)

    def notices(self, earlier: "OpenProblems | None") -> list[NoticeEvent]:
        """All that have been sent, and the end of those that went away during a gap."""
        ended = [each for each in earlier._reported() if _key(each) not in self._due] if earlier else []
        return [*(_notice(each, cleared=True) for each in ended), *map(_notice, self._reported())]

    def _reported(self) -> list[Problem]:
        return [problem for problem in self if _key(problem) in self._sent]

    def _send_at(self, time: int, subject: str, key: _Key) -> None:
        self._due[key] = time
        if time <= self._translation.now:
            self._send(time, subject, key)
        else:
            self._translation.call_at(time, partial(self._send, time, subject, key))

    def _send(self, due: int, subject: str, key: _Key) -> None:
        if self._due.get(key) == due:
            self._sent.add(key)
            self._translation.emit(_notice(self._by_subject[subject][key]))
            self._send_at(self._translation.now + _REPEAT_EVERY, subject, key)


def _key(problem: Problem) -> _Key:
    return problem.kind, problem.job, problem.task, problem.node


def _notice(problem: Problem, cleared: bool = False) -> NoticeEvent:
    why = f"{problem.why}. To fix it: {problem.fix}"
    subject = {"job": problem.job, "task": problem.task, "node": problem.node}
    return NoticeEvent(kind=problem.kind, why=why, cleared=cleared, **subject)
