"""Carry workers' copies to the group's leader, and their roles back.

Faust's own assignor passes over a warm standby whose worker has its share, and hands a new worker shards that it must
first rebuild.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import msgspec
from aiokafka.coordinator.protocol import ConsumerProtocolMemberAssignment, ConsumerProtocolMemberMetadata

from trueup.log.group import Copy, Report, Verdict
from trueup.log.shards import Shard
from trueup.messages.versions import NEWEST_RULES
from trueup.worker.context import Context
from trueup.worker.placement import Role, place

# The group's messages keep the names that released workers know.
_SENT_AS: dict[Role, str] = {"owner": "owner", "standby": "standby", "warming_standby": "heir"}
_ROLES = {sent: role for role, sent in _SENT_AS.items()}


class Assignor:
    """aiokafka calls this in the consumer's thread."""

    name = "trueup"
    version = 1

    def __init__(self, context: Context, copies: Callable[[], Mapping[Shard, Copy]]) -> None:
        self.roles: dict[Shard, Role] = {}
        self.rules = 1
        """The newest version that every member allows. A released leader says nothing, and so says 1."""
        self._context = context
        self._copies = copies
        self._round = 0

    def metadata(self, topics: Iterable[str]) -> ConsumerProtocolMemberMetadata:
        report = Report(self._round, list(self._copies().items()), NEWEST_RULES, self._context.options.rules)
        return ConsumerProtocolMemberMetadata(self.version, sorted(topics), msgspec.json.encode(report))

    def assign(
        self, cluster: object, members: Mapping[str, Any]
    ) -> dict[str, ConsumerProtocolMemberAssignment]:
        reports = {name: msgspec.json.decode(each.user_data, type=Report) for name, each in members.items()}
        latest = max(report.round for report in reports.values())
        rules = min(report.allowed_rules for report in reports.values())
        # A worker that missed a round was frozen or cut off, and others have had its shards since.
        copies: dict[str, dict[Shard, Copy]] = {
            name: {shard: copy if report.round == latest else "stale" for shard, copy in report.copies}
            for name, report in reports.items()
        }
        return {
            name: ConsumerProtocolMemberAssignment(
                self.version,
                self._partitions(roles),
                msgspec.json.encode(
                    Verdict(latest + 1, [(shard, _SENT_AS[role]) for shard, role in roles.items()], rules)
                ),
            )
            for name, roles in place(self._context.shards, copies, self._context.options.standbys).items()
        }

    def on_assignment(self, assignment: Any) -> None:
        verdict = msgspec.json.decode(assignment.user_data, type=Verdict)
        self.rules = verdict.rules
        self._round, self.roles = verdict.round, {shard: _ROLES[sent] for shard, sent in verdict.roles}

    def _partitions(self, roles: Mapping[Shard, Role]) -> list[tuple[str, list[int]]]:
        topics: dict[str, list[int]] = {}
        for (stage, partition), role in sorted(roles.items()):
            topics.setdefault(self._context.changelog(stage), []).append(partition)
            if role == "owner":
                topics.setdefault(self._context.source(stage), []).append(partition)
        return sorted(topics.items())
