"""Works out what a name stands for: a job, a task, `JOB/TASK`, a node, or a command's id."""

import re
from collections.abc import Iterable, Iterator

from trueup.audit.explain.story import Target
from trueup.errors import TrueupError
from trueup.messages import Command
from trueup.messages.internal import AnyEvent
from trueup.messages.text import clipped

Names = tuple[str | None, str | None, str | None]
"""A job, a task and a node."""

_MOST_NAMED = 5


def looks_like_an_id(what: str) -> bool:
    return bool(re.fullmatch(r"[0-9a-f]{16}", what))


def target_of(command: Command) -> Target:
    return Target(command.job, command.task, None if command.job else command.node, command.id)


def names_in(events: Iterable[AnyEvent]) -> Iterator[Names]:
    for event in events:
        yield getattr(event, "job", None), getattr(event, "task", None), getattr(event, "node", None)
        for entry in getattr(event, "tasks", None) or ():
            yield entry.job, entry.task, None


def find(what: str, job: str | None, names: Iterable[Names], *, node: bool = False) -> Target | None:
    """A job of that name outranks a task, and a task a node. With `job`, it is one of that job's tasks."""
    found: dict[Target, None] = {}
    as_node = None
    for its_job, task, its_node in names:
        if its_node == what and job is None:
            as_node = Target(node=what)
        if node:
            if as_node:
                break
        elif job is not None:
            if (its_job, task) == (job, what):
                return Target(job, what)
        elif its_job == what:
            return Target(what)
        elif its_job and task and what in (task, f"{its_job}/{task}") and len(found) <= _MOST_NAMED:
            found[Target(its_job, task)] = None
    if len(found) > 1:
        jobs = ", ".join(clipped(each.job or "", 60) for each in list(found)[:_MOST_NAMED])
        raise TrueupError(
            f"several jobs have a task {clipped(what)}, among them {jobs}: choose one with --job"
        )
    return next(iter(found), as_node)


def not_found(what: str, job: str | None, node: bool) -> TrueupError:
    if node:
        return TrueupError(f"the log has no node {clipped(what)}")
    if job is not None:
        return TrueupError(f"the log has no task {clipped(what)} in job {clipped(job)}")
    return TrueupError(
        f"the log has no job or task {clipped(what)} and no such node, and calls for no command with that id"
    )
