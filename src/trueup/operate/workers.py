"""The members of the workers' consumer group."""

import asyncio
from typing import NamedTuple

from aiokafka.coordinator.protocol import ConsumerProtocolMemberAssignment
from aiokafka.errors import GroupIdNotFound, KafkaError

from trueup.log.group import MemberRules, member_rules
from trueup.log.shards import Shard
from trueup.operate.link import Link

_ANSWER_SECONDS = 3
_ID_DIGITS = 8


class Worker(NamedTuple):
    name: str
    """Its address as Kafka sees it, and the end of its member id."""
    owns: list[Shard]
    standby: list[Shard]
    rules: MemberRules | None


async def list_workers(link: Link) -> list[Worker] | None:
    """None if Kafka will not say, as when these rights do not cover the group."""
    try:
        async with asyncio.timeout(_ANSWER_SECONDS):
            [answer] = await link.admin.describe_consumer_groups([link.connection.prefix])
    except (KafkaError, TimeoutError):
        return None
    code, _, _, _, _, members, *_ = answer.groups[0]
    if code:
        return [] if code == GroupIdNotFound.errno else None
    workers = []
    for member, *_, host, metadata, assignment in members:
        # While the group rebalances, nobody has an assignment.
        given = set(ConsumerProtocolMemberAssignment.decode(assignment).partitions()) if assignment else set()
        owns = [shard for shard in link.shards if link.source(shard) in given]
        standby = [shard for shard in link.shards if link.changelog(shard) in given and shard not in owns]
        workers.append(
            Worker(f"{host.lstrip('/')}/{member[-_ID_DIGITS:]}", owns, standby, member_rules(metadata))
        )
    return sorted(workers)
