"""Create trueup's topics, or check that existing ones are safe to run on."""

import asyncio
import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.errors import KafkaError, UnknownTopicOrPartitionError, for_code

from trueup.errors import TrueupError
from trueup.kafka.connection import MAX_MESSAGE_BYTES, Connection, TopicNames
from trueup.kafka.creating import create_topic

log = logging.getLogger(__name__)

DEFAULT_PARTITIONS = 6

_DAY_MS = 86_400_000
_SETTLE_SECONDS = 15.0
_MESSAGE_SIZE = {"max.message.bytes": MAX_MESSAGE_BYTES}
_CLEAN_ELECTIONS = {"unclean.leader.election.enable": "false"}
_TOMBSTONE_MS = _DAY_MS // 24
# What is safe to assume of a broker that does not report it.
_SMALL_MESSAGE_BYTES = 1_000_000
_WHY = {
    "message.timestamp.type": "timers would follow the senders' clocks",
    "cleanup.policy": "Kafka would remove records that trueup still needs",
    "unclean.leader.election.enable": "a change of leader could lose committed records",
    "max.message.bytes": "a large event would stop its partition",
    "delete.retention.ms": "a rebuild could miss deletions",
}


@dataclass(frozen=True)
class Topics:
    """What the worker needs to know of topics that passed the checks."""

    partitions: int
    dead_letter_bytes: int
    tombstone_seconds: float
    """How long a changelog keeps the record of a deletion."""
    replication: int = 1
    min_in_sync: int = 1
    """These two are the lowest of any of the topics."""

    @property
    def fragility(self) -> str | None:
        """What the loss of one broker would do, if it would break a promise."""
        have = f"Some of the topics have replication {self.replication} and min.insync.replicas {self.min_in_sync}"
        advice = "give them replication 3 and min.insync.replicas 2"
        if min(self.replication, self.min_in_sync) < 2:
            return f"{have}, so losing one broker can lose events, pauses and commands: {advice}"
        if self.replication <= self.min_in_sync:
            return f"{have}, so no command or pause gets through while one broker is away: {advice}"
        return None


@dataclass(frozen=True)
class _Plan:
    partitions: int
    required: Mapping[str, str]
    preferred: Mapping[str, Sequence[object]]
    least: Mapping[str, int]


def _plans(names: TopicNames, partitions: int) -> dict[str, _Plan]:
    output = {"cleanup.policy": "delete"}
    journal = output | {"message.timestamp.type": "LogAppendTime"}
    changelog = {"cleanup.policy": "compact"}
    # Otherwise a broker's own default could turn commands into what some clients cannot read.
    kept: dict[str, Sequence[object]] = {"compression.type": ["producer"], "retention.ms": [14 * _DAY_MS]}
    # Only closed segments are compacted, so small ones keep a rebuild short. Confluent Cloud's least is 50 MiB.
    compacted = {
        "segment.bytes": [32 << 20, 50 << 20],
        "segment.ms": [_DAY_MS],
        "delete.retention.ms": [7 * _DAY_MS],
    }
    tombstones = _MESSAGE_SIZE | {"delete.retention.ms": _TOMBSTONE_MS}
    return {
        names.events: _Plan(partitions, journal, kept, _MESSAGE_SIZE),
        names.cluster: _Plan(1, journal, kept, _MESSAGE_SIZE),
        names.actions: _Plan(partitions, output, kept, _MESSAGE_SIZE),
        names.findings: _Plan(partitions, output, kept, _MESSAGE_SIZE),
        names.dead_letters: _Plan(
            1, output, {"max.message.bytes": [2 * MAX_MESSAGE_BYTES], **kept}, _MESSAGE_SIZE
        ),
        names.checkpoints: _Plan(partitions + 1, output, kept, _MESSAGE_SIZE),
        names.events_changelog: _Plan(partitions, changelog, compacted, tombstones),
        names.cluster_changelog: _Plan(1, changelog, compacted, tombstones),
    }


async def partition_counts(admin: AIOKafkaAdminClient) -> dict[str, int]:
    """Every topic that is ready. Asking for one by name would make a default broker create it."""
    return {
        topic["topic"]: len(topic["partitions"])
        for topic in await admin.describe_topics()
        if topic["partitions"] and all(partition["leader"] >= 0 for partition in topic["partitions"])
    }


async def events_partitions(connection: Connection) -> int:
    """The journal's partition count, for a client that must not create topics."""
    async with connection.admin() as admin:
        counts = await partition_counts(admin)
    if connection.topics.events not in counts:
        raise connection.no_topic(connection.topics.events)
    return counts[connection.topics.events]


def journal_has_grown(topic: str, found: int, partitions: int) -> TrueupError:
    return TrueupError(
        f"the topic {topic} has {found} partitions and must have {partitions}: no shard reads the added ones, so a "
        "sync could get wanted tasks killed. Kafka cannot remove a partition. To go on, run trueup under a new "
        "--prefix, set the policy there, and have the scheduler send everything again"
    )


async def ensure_topics(
    connection: Connection, partitions: int | None = None, replication: int | None = None
) -> Topics:
    """Create what is missing and check the rest. `partitions` defaults to what the journal already has."""
    try:
        async with connection.admin() as admin, asyncio.timeout(4 * _SETTLE_SECONDS):
            return await _ensure(admin, connection.topics, partitions, replication)
    except (KafkaError, TimeoutError) as error:
        raise TrueupError(f"cannot check the topics at {connection.brokers}: {error!r}") from None


async def ensure_nodes_topic(connection: Connection, replication: int | None) -> None:
    """It is apart from the others, so that a worker needs no right to it until a node has a key."""
    required = {"cleanup.policy": "delete", "message.timestamp.type": "LogAppendTime"}
    # The broker then unpacks what a node has compressed, and refuses what is too large for a worker to unpack.
    preferred: dict[str, Sequence[object]] = {
        "compression.type": ["uncompressed"],
        "retention.ms": [14 * _DAY_MS],
    }
    plans = {connection.topics.nodes: _Plan(1, required, preferred, _MESSAGE_SIZE)}
    async with connection.admin() as admin, asyncio.timeout(4 * _SETTLE_SECONDS):
        if connection.topics.nodes not in await partition_counts(admin):
            await _create(admin, plans, replication)
        (settings,) = (await _check(admin, plans)).values()
    if settings.get("compression.type") != "uncompressed":
        log.warning(
            "Give %s compression.type=uncompressed, or one node can exhaust a worker's memory", *plans
        )


async def _ensure(
    admin: AIOKafkaAdminClient, names: TopicNames, partitions: int | None, replication: int | None
) -> Topics:
    counts = await partition_counts(admin)
    if counts.get(names.events, 0) > counts.get(names.events_changelog, math.inf):
        raise journal_has_grown(names.events, counts[names.events], counts[names.events_changelog])
    partitions = partitions or counts.get(names.events, DEFAULT_PARTITIONS)
    plans = _plans(names, partitions)
    # What exists is checked first, so that a refused start leaves no topics of the wrong shape behind.
    await _check(admin, {name: plan for name, plan in plans.items() if name in counts})
    await _create(admin, {name: plan for name, plan in plans.items() if name not in counts}, replication)
    settings = await _check(admin, plans)
    replicas = {
        topic["topic"]: min(len(partition["replicas"]) for partition in topic["partitions"])
        for topic in await admin.describe_topics(list(plans))
        if topic["partitions"]
    }
    _note_unreported(plans, settings)
    if (codec := settings[names.actions].get("compression.type")) in ("lz4", "snappy", "zstd"):
        log.warning(
            "The topic %s has compression.type=%s, which some clients cannot read: set it to producer",
            names.actions,
            codec,
        )
    changelogs = (settings[names.events_changelog], settings[names.cluster_changelog])
    return Topics(
        partitions=partitions,
        dead_letter_bytes=int(settings[names.dead_letters].get("max.message.bytes", _SMALL_MESSAGE_BYTES)),
        tombstone_seconds=min(int(topic.get("delete.retention.ms", _TOMBSTONE_MS)) for topic in changelogs)
        / 1000,
        replication=min(replicas.values(), default=0),
        min_in_sync=min(int(topic.get("min.insync.replicas", 2)) for topic in settings.values()),
    )


def _note_unreported(plans: Mapping[str, _Plan], settings: Mapping[str, Mapping[str, str]]) -> None:
    unreported = {
        setting
        for name, plan in plans.items()
        for setting in (*plan.required, *_CLEAN_ELECTIONS, *plan.least, "min.insync.replicas")
        if setting not in settings[name]
    }
    if unreported:
        log.warning(
            "The broker does not report %s, so trueup cannot check that", ", ".join(sorted(unreported))
        )


async def _create(admin: AIOKafkaAdminClient, plans: Mapping[str, _Plan], replication: int | None) -> None:
    if not plans:
        return
    replicas = replication or min(3, len((await admin.describe_cluster())["brokers"]))
    # These are checked once the topic exists, so a broker may keep them to itself.
    safe: dict[str, Sequence[object]] = {name: [value] for name, value in _CLEAN_ELECTIONS.items()}
    safe["min.insync.replicas"] = [in_sync := max(1, replicas - 1)]
    created = 0
    for name, plan in plans.items():
        required, preferred = {**plan.required, **_MESSAGE_SIZE}, {**plan.preferred, **safe}
        created += await create_topic(admin, name, plan.partitions, replicas, required, preferred)
    if created:
        log.info(
            "Created %d topics with replication %d, asking for min.insync.replicas %d",
            created,
            replicas,
            in_sync,
        )


async def _check(admin: AIOKafkaAdminClient, plans: Mapping[str, _Plan]) -> dict[str, dict[str, str]]:
    counts, settings = await _describe(admin, list(plans))
    for name, plan in plans.items():
        if counts[name] != plan.partitions:
            raise TrueupError(
                f"the topic {name} has {counts[name]} partitions and must have {plan.partitions}: "
                "the count decides where state is kept, so it cannot change under one prefix"
            )
        for setting, needed in {**plan.required, **_CLEAN_ELECTIONS}.items():
            found = settings[name].get(setting, needed)
            if found != needed:
                raise TrueupError(
                    f"the topic {name} has {setting}={found} and needs {needed}: {_WHY[setting]}"
                )
        for setting, least in plan.least.items():
            found = settings[name].get(setting, str(least))
            if int(found) < least:
                raise TrueupError(
                    f"the topic {name} has {setting}={found} and needs at least {least}: {_WHY[setting]}"
                )
    return settings


async def _describe(
    admin: AIOKafkaAdminClient, names: list[str]
) -> tuple[dict[str, int], dict[str, dict[str, str]]]:
    """Partition counts and settings, once the brokers have heard of topics that were just created."""
    resources = [ConfigResource(ConfigResourceType.TOPIC, name) for name in names]
    deadline = asyncio.get_running_loop().time() + _SETTLE_SECONDS
    while True:
        counts = await partition_counts(admin)
        settings = {}
        for response in await admin.describe_configs(resources):
            for code, message, _, name, entries in response.resources:
                if not code:
                    settings[name] = {entry[0]: entry[1] for entry in entries if entry[1]}
                elif for_code(code) is not UnknownTopicOrPartitionError:
                    cause = message or for_code(code).__name__
                    raise TrueupError(f"cannot read the settings of the topic {name}: {cause}")
        missing = [name for name in names if name not in counts or name not in settings]
        if not missing:
            return counts, settings
        if asyncio.get_running_loop().time() > deadline:
            raise TrueupError(
                f"the topic {missing[0]} has partitions with no leader, or this user may not see it"
            )
        await asyncio.sleep(0.05)
