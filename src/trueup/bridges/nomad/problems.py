"""What can be wrong with a Nomad job that the rules cannot see, and the rules' commands in Nomad's words."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from shlex import join

from trueup.bridges.nomad.jobs import Allocation, JobState
from trueup.bridges.sdk import Advice, NodeState, Problem, clipped, counted
from trueup.messages import Command

_ONE_A_NODE = ("system", "sysbatch")


def stopped_but_running(
    allocation: Allocation, node_state: NodeState | None, node_since: int | None
) -> Problem:
    task = allocation.task
    return Problem(
        "stopped_but_running",
        f"Nomad has stopped it but still records it as {allocation.client_status}, and its node is {node_state}, "
        "so no client will report its end",
        f"make sure that the machine is off; then {_on_job('eval', task.job)} has Nomad mark it lost",
        _latest([allocation.since, node_since]),
        task.job,
        task.task,
        task.node,
    )


def count_problems(name: str, job: JobState, has_all_evaluations: bool) -> Iterator[Problem]:
    """At most one of each kind. A canary is beyond the count by design, and shares its predecessor's name."""
    if job.stopped:
        return
    wanted = [each for each in job.allocations.values() if each.live and not each.stopped]
    counted_ones = [each for each in wanted if not each.canary]
    since = _latest([job.submitted, job.last_activity, *(each.changed for each in job.allocations.values())])
    evaluate = _on_job("eval", name)
    stop = f"{evaluate}, or stop the extra ones with {_nomad('alloc stop', name, 'ID')}"

    # Where the type is not known, a job that has only index 0 may be a system job.
    one_a_node = job.type in _ONE_A_NODE if job.type else all(each.name.endswith("[0]") for each in wanted)
    by_name = _grouped(counted_ones, lambda each: (each.name, each.task.node if one_a_node else None))
    if shared := [same for same in by_name if len(same) > 1 and same[0].name]:
        words = (f"{len(same)} live allocations are named {same[0].name}: {_ids(same)}" for same in shared)
        yield Problem("duplicate_name", clipped("; ".join(words), 500), stop, since, name)
    if job.counts is None or job.type in _ONE_A_NODE:
        return
    counts = job.counts
    over = [
        f"the group {live[0].group} has {counted(len(live), 'live allocation')} for a count of {count}"
        for live in _grouped(counted_ones, lambda each: each.group)
        if len(live) > (count := counts.get(live[0].group, 0))
    ]
    if over:
        yield Problem("over_count", clipped("; ".join(over), 500), stop, since, name)
    if (
        job.type == "service"
        and job.has_all_allocations
        and (short := _short_groups(job, has_all_evaluations))
    ):
        fix = f"see why with {_on_job('status', name)}; then "
        fix += _on_job("eval -force-reschedule", name)
        yield Problem(
            "under_count", clipped("; ".join(short), 500) + ", and nothing is pending", fix, since, name
        )


def advice(command: Command, node_state: NodeState | None) -> Advice | None:
    if command.job is None or command.task is None:
        return None
    stop = _nomad("alloc stop", command.job, command.task)
    if command.reason == "job_stopped":
        return Advice("its job is stopped, but Nomad still wants it to run", stop)
    if command.reason == "lost":
        return Advice(f"Nomad still wants it to run on a node that is {node_state}", stop)
    if command.action != "kill":
        return None
    why = "Nomad has stopped it, but it is still reported as alive after the time that its job allows"
    if node_state == "unknown":
        return Advice(f"{why}; its node is disconnected", "bring the client back")
    signal = _nomad("alloc signal -s SIGKILL", command.job, command.task)
    return Advice(why, f"look at the client's log; to end it, {signal}")


def _short_groups(job: JobState, has_all_evaluations: bool) -> list[str]:
    if job.open_evaluations or (job.queued and not has_all_evaluations):
        return []
    running: dict[str, int] = defaultdict(int)
    waiting = set()
    for each in job.allocations.values():
        if each.client_status == "pending" or (each.followup and not has_all_evaluations):
            waiting.add(each.group)
        # A disconnected allocation may well be running.
        running[each.group] += not each.stopped and each.client_status in ("running", "unknown")
    return [
        f"the group {group} has {counted(running[group], 'running allocation')} for a count of {count}"
        for group, count in (job.counts or {}).items()
        if running[group] < count and group not in waiting
    ]


def _grouped(allocations: list[Allocation], key: Callable[[Allocation], object]) -> list[list[Allocation]]:
    groups: dict[object, list[Allocation]] = defaultdict(list)
    for allocation in allocations:
        groups[key(allocation)].append(allocation)
    return list(groups.values())


def _ids(allocations: list[Allocation]) -> str:
    return ", ".join(each.task.task[:8] for each in allocations)


def _on_job(verb: str, job: str) -> str:
    return _nomad(f"job {verb}", job, job.partition("/")[2])


def _nomad(verb: str, job: str, subject: str) -> str:
    return f"nomad {verb} " + join([f"-namespace={job.partition('/')[0]}", subject])


def _latest(times: Iterable[int | None]) -> int | None:
    return max(filter(None, times), default=None)
