"""The dispatcher's records as events for trueup and launches for the agents."""

import time
from collections.abc import Iterable, Iterator

from trueup.client.following import connecting, partition_count
from trueup.client.launch import LAUNCH_LIFETIME, Launch, launch_topic
from trueup.client.sender import Outgoing
from trueup.dispatch.records import Changes, GroupRecord, JobRecord, Records, TaskRecord
from trueup.kafka.connection import MAX_MESSAGE_BYTES, Connection
from trueup.kafka.creating import create_topic
from trueup.messages import Group, Intent, Job, encode

_HOUR_MS = 3_600_000


def events(changes: Changes, epoch: int) -> list[Job | Group | Intent]:
    return [
        *(_job(name, job, epoch) for name, job in changes.jobs.items()),
        *(_group(name, group, epoch) for name, group in changes.groups.items()),
        *(_intent(task, epoch) for task in changes.tasks.values() if task),
    ]


def _job(name: str, record: JobRecord | None, epoch: int) -> Job:
    if record is None or record.reaped:
        return Job(job=name, epoch=epoch, deleted=True)
    job = record.definition
    return Job(job=name, epoch=epoch, kind=job.kind, count=job.count, stopped=job.stopped, policy=job.policy)


def _group(name: str, record: GroupRecord | None, epoch: int) -> Group:
    if record is None:
        return Group(group=name, epoch=epoch, deleted=True)
    return Group(group=name, epoch=epoch, job=record.definition.job, selector=record.definition.selector)


def _intent(task: TaskRecord, epoch: int) -> Intent:
    shared = task.model_dump(include={"job", "attempt", "want", "outcome", "node", "slot", "group", "after"})
    return Intent(task=task.name, epoch=epoch, **shared)


def launches(records: Records, tasks: Iterable[TaskRecord | None]) -> Iterator[Launch]:
    """For the tasks that no agent has yet reported. An agent ignores one that it already has."""
    for task in tasks:
        if task is None or task.want != "assigned" or task.reported or task.node is None:
            continue
        job = records.job(task.job)
        if job and not job.definition.stopped and (command := job.definition.command_of(task.item)):
            yield Launch(
                node=task.node,
                job=task.job,
                task=task.name,
                attempt=task.attempt,
                command=command,
                env=job.definition.env,
                after=task.after,
                expires=time.time() + LAUNCH_LIFETIME,
            )


def launch_record(prefix: str, launch: Launch) -> Outgoing:
    return Outgoing(launch_topic(prefix), 0, launch.node.encode(), encode(launch))


async def ensure_launch_topic(connection: Connection) -> None:
    topic = launch_topic(connection.prefix)
    if await partition_count(connection, topic) is not None:
        return
    # Agents read it from its start, and a launch is soon out of date.
    preferred = {"segment.ms": [_HOUR_MS], "retention.ms": [_HOUR_MS]}
    with connecting():
        async with connection.admin() as admin:
            replicas = min(3, len((await admin.describe_cluster())["brokers"]))
            await create_topic(admin, topic, 1, replicas, {"max.message.bytes": MAX_MESSAGE_BYTES}, preferred)
