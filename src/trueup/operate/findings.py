"""The findings of the last hour, summed up by kind."""

import time
from collections.abc import Iterator
from itertools import chain
from typing import Any, cast

from aiokafka import TopicPartition
from aiokafka.errors import TopicAuthorizationFailedError
from pydantic import ValidationError

from trueup.audit.scope import exact_stamp
from trueup.messages import Finding
from trueup.messages.reasons import FINDINGS
from trueup.messages.times import to_millis
from trueup.operate.link import Link, Offsets

_RECENT_SECONDS = 3600
_MOST_READ = 2000
_MOST_KEPT = 10_000


class RecentFindings:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._read_to: Offsets = {}
        self._by_kind: dict[str, list[Finding]] = {}

    async def update(self) -> list[dict[str, Any]] | None:
        """The latest kind comes first. None if these rights do not cover the topic."""
        topic = self._link.topics.findings
        if not self._link.has(topic):
            return None
        try:
            await self._read(
                [TopicPartition(topic, number) for number in range(self._link.layout.partitions)]
            )
        except TopicAuthorizationFailedError:
            return None
        since = time.time() - _RECENT_SECONDS
        for kind, found in self._by_kind.items():
            recent = (each for each in found if each.time.timestamp() >= since)
            self._by_kind[kind] = sorted(recent, key=lambda each: each.time)[-_MOST_KEPT:]
        kinds = [_summed(found) for found in self._by_kind.values() if found]
        return sorted(kinds, key=lambda each: each["time"], reverse=True)

    def listed(self) -> Iterator[Finding]:
        """As of the last update, in no order."""
        return chain.from_iterable(self._by_kind.values())

    async def _read(self, partitions: list[TopicPartition]) -> None:
        ends = await self._link.ends(partitions)
        if not (moved := [each for each in partitions if ends[each] > self._read_to.get(each, 0)]):
            return
        first = await self._link.starts(moved)
        starts = {
            each: max(first[each], self._read_to.get(each, 0), ends[each] - _MOST_READ) for each in moved
        }
        async with self._link.tail(starts) as tail:
            async for batches in tail.until({each: ends[each] for each in moved}):
                for partition, records in batches.items():
                    for record in (each for each in records if each.offset < ends[partition]):
                        self._add(record.value)
        self._read_to = ends

    def _add(self, value: bytes | None) -> None:
        try:
            finding = Finding.model_validate_json(value or b"")
        except ValidationError:
            return  # No worker wrote it, which an audit reports.
        # The holds that are still in force are listed as such.
        if finding.kind != "held":
            self._by_kind.setdefault(finding.kind, []).append(finding)


def advice_for(kind: str) -> str | None:
    return cast(dict[str, str], FINDINGS).get(kind, "").partition("; ")[2] or None


def finding_json(finding: Finding) -> dict[str, Any]:
    told = finding.model_dump(include={"kind", "job", "task", "node", "why"})
    return told | {"time": exact_stamp(to_millis(finding.time)), "advice": advice_for(finding.kind)}


def _summed(found: list[Finding]) -> dict[str, Any]:
    return finding_json(found[-1]) | {"count": len(found)}
