"""The units of work, and their names."""

from typing import NamedTuple

from trueup.messages.events import InputTopic

STAGES: tuple[InputTopic, ...] = ("cluster", "events")


class Shard(NamedTuple):
    """One partition of one stage. A stage goes by the name of the topic that it reads."""

    stage: InputTopic
    partition: int

    def __str__(self) -> str:
        return f"{self.stage}-{self.partition}"


CLUSTER = Shard("cluster", 0)
