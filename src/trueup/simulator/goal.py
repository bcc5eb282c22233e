"""Whether the cluster is as its scheduler wants, by the ground truth alone."""

from collections.abc import Iterator

from trueup.simulator.truth import JobRecord, Truth


def shortfalls(truth: Truth) -> Iterator[tuple[str, str]]:
    """Each job that is not as wanted, and how."""
    database = truth.database
    for attempt, process in truth.processes.items():
        record = database.record_of(attempt)
        if record is None or not record.wanted or database.jobs[attempt.job].stopped:
            yield attempt.job, f"{attempt} is on {process.node}, and is not wanted"
        elif not process.running:
            yield attempt.job, f"{attempt} has not started on {process.node}"
    for record in database.tasks.values():
        is_parked = record.want == "queued" and record.hold
        if record.want != "finished" and not is_parked and record.id not in truth.processes:
            yield record.id.job, f"{record.id} is {record.want} in the records, and exists nowhere"
    for job in database.jobs.values():
        if not job.stopped:
            yield from ((job.name, f"{job.name} {what}") for what in _job_shortfalls(truth, job))


def _job_shortfalls(truth: Truth, job: JobRecord) -> Iterator[str]:
    nodes = [process.node for process in truth.processes.values() if process.id.job == job.name]
    if job.on_role:
        for name, machine in truth.machines.items():
            most = int(machine.role == job.on_role)
            if not (0 if machine.draining else most) <= nodes.count(name) <= most:
                yield f"has {nodes.count(name)} tasks on {name}, whose role is {machine.role}"
    elif job.kind == "batch":
        if nodes:
            yield "still runs"
        for slot in range(job.count or 0):
            if (job.name, slot) not in truth.completed:
                yield f"has not completed slot {slot}"
    elif job.count is None:
        return
    elif len(nodes) != job.count:
        yield f"has {len(nodes)} of {job.count}"
    elif any(truth.machines[node].draining for node in nodes):
        yield "still runs on a draining node"
