"""Sorts a task's processes into copies, which are reported and killed one by one. It is pure."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from trueup.witness.attribution import Attribution, Member
from trueup.witness.schedulers.base import Claim, Evidence, Scheduler
from trueup.witness.table import Process


class Group(NamedTuple):
    """The processes of one copy."""

    id: str
    claim: Claim
    evidence: Evidence
    owned: bool | None
    processes: tuple[Process, ...]
    """Oldest first."""
    spared: frozenset[int] = frozenset()


def groups_of(scheduler: Scheduler, attribution: Attribution, earlier: Iterable[Group] = ()) -> list[Group]:
    """A copy that shares a process with an `earlier` one keeps its id. The older half of one that splits does."""
    ids = {process.identity: group.id for group in earlier for process in group.processes}
    alike: dict[object, list[Member]] = {}
    for member in attribution.members.values():
        claim = member.claim
        which = claim.container or (claim.part, claim.attempt, claim.helper)
        alike.setdefault((scheduler.key(claim.job, claim.task), claim.node, which), []).append(member)

    groups, taken = [], set[str]()
    for members in alike.values():
        for run, owned in _runs(members, scheduler.one_supervisor_each):
            claim, processes = run[0].claim, tuple(member.process for member in run)
            inherited = (ids[each.identity] for each in processes if each.identity in ids)
            fresh = _id_from(processes[0])
            name = claim.container or next((each for each in inherited if each not in taken), fresh)
            # The process that an id was made from may have moved to another copy.
            while name in taken:
                name += "+"
            taken.add(name)
            spared = frozenset(each.pid for each in processes if each.pid in attribution.spared)
            proof = owned if scheduler.one_supervisor_each else None
            groups.append(Group(name, claim, run[0].evidence, proof, processes, spared))
    return groups + (_supervisors_alone(attribution, groups) if scheduler.supervisor_suffices else [])


def _supervisors_alone(attribution: Attribution, groups: Sequence[Group]) -> list[Group]:
    present = {(each.claim.task, node) for each in groups for node in (each.claim.node, None)}
    alone = {
        (claim.task, claim.node): Group(
            _id_from(process),
            claim._replace(helper=True),
            "parent",
            True,
            (process,),
            frozenset({process.pid}),
        )
        for process, claim in reversed(attribution.supervisors)
    }
    return [group for key, group in alone.items() if key not in present]


def _id_from(process: Process) -> str:
    return f"{process.pid}@{process.started}"


def _runs(members: Sequence[Member], one_each: bool) -> Iterator[tuple[Sequence[Member], bool | None]]:
    """What was there before the task's live supervisors cannot be theirs. A child that has daemonised can."""
    supervisors = {member.supervisor.identity for member in members if member.supervisor}
    if members[0].claim.container or not supervisors:
        yield members, None
        return
    first = min(started for _, started in supervisors)
    if before := [member for member in members if member.top.started < first]:
        yield before, False
    since = [member for member in members if member.top.started >= first]
    if len(supervisors) == 1 or not one_each:
        yield since, True
        return
    # Nothing here says which of the two the scheduler controls.
    by_supervisor: dict[object, list[Member]] = {}
    for member in since:
        by_supervisor.setdefault(member.supervisor and member.supervisor.identity, []).append(member)
    yield from ((run, None) for run in by_supervisor.values())
