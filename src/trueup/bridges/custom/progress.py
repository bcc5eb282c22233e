"""How far the bridge is in one partition. It is committed with the offset, so every copy sees it."""

from contextlib import suppress
from typing import NamedTuple, Self

from aiokafka import TopicPartition
from pydantic import BaseModel, ValidationError

# Longer than the time between any sane heartbeats.
_LATE_MILLIS = 60_000


class Failure(NamedTuple):
    first: int
    seq_before: int
    last: int


class Progress(BaseModel):
    seq: int = 0
    failed: Failure | None = None
    """The offsets of the scheduler's records that trueup has missed. A copy that takes over tries them again."""
    lost: int | None = None
    """The last of the scheduler's offsets that Kafka deleted before they were read."""
    late: int | None = None
    """When a heartbeat last came too late to be passed on."""

    @classmethod
    def read(cls, metadata: str | None) -> Self:
        with suppress(ValidationError):
            return cls.model_validate_json(metadata or "")
        return cls()

    def fail(self, offset: int, seq_before: int) -> None:
        self.failed = (self.failed or Failure(offset, seq_before, offset))._replace(last=offset)

    def objection(self, partition: TopicPartition, now: int) -> str | None:
        """Why a sync would not be true."""
        place = f"{partition.topic}, partition {partition.partition}"
        if self.failed or self.lost is not None:
            last = max(self.failed.last if self.failed else 0, self.lost or 0)
            skip = f"set skip_failed = {{{partition.partition} = {last}}} on the source"
            if self.failed and self.lost is None:
                fix = f"see `trueup dead-letters`; then mend the expression, or {skip}"
                return f"the record at offset {self.failed.first} of {place} has failed: {fix}, and restart"
            return f"Kafka deleted unread records of {place}: once they are sent again, {skip} and restart"
        if self.late is not None and now - self.late < _LATE_MILLIS:
            return f"heartbeats in {place} were older than max_age when read: check the producers' clocks"
        return None
