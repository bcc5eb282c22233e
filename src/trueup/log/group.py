"""What the workers tell each other through their consumer group. Released workers ignore the fields they lack."""

from typing import Literal, NamedTuple

import msgspec
from aiokafka.coordinator.protocol import ConsumerProtocolMemberMetadata

from trueup.log.shards import Shard

Copy = Literal["owned", "warm", "stale"]
"""What a worker has of a shard. A warm copy has caught up with the changelog; a stale one is merely on disk."""


class Report(msgspec.Struct):
    """From each member to the leader."""

    round: int
    copies: list[tuple[Shard, Copy]]
    supported_rules: int = 1
    allowed_rules: int = 1
    """Lower than the supported version if `--rules` holds it."""


class Verdict(msgspec.Struct):
    """From the leader to each member."""

    round: int
    roles: list[tuple[Shard, str]]
    rules: int = 1
    """The newest version that every member allows."""


class MemberRules(NamedTuple):
    supported: int
    allowed: int


def member_rules(metadata: bytes) -> MemberRules | None:
    """From a member's metadata, as Kafka describes the group. None while it has none, as during a rebalance."""
    try:
        report = msgspec.json.decode(ConsumerProtocolMemberMetadata.decode(metadata).user_data, type=Report)
    except (ValueError, TypeError, msgspec.MsgspecError):
        return None
    return MemberRules(report.supported_rules, report.allowed_rules)
