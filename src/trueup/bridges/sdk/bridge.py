"""What an entry point in the group `trueup.bridges` names."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, ClassVar

import click

from trueup.bridges.sdk.records import Fields
from trueup.bridges.sdk.translation import Translation
from trueup.errors import TrueupError

if TYPE_CHECKING:
    from trueup.bridges.sdk.live import KafkaCluster, System


class Bridge(ABC):
    """One kind of system. The docstring of a subclass is its help, and its constructor receives its `options`.

    `--from NAME` gives only the `click.Argument`s, from its first files, so every other option needs a default.
    """

    options: ClassVar[Sequence[click.Parameter]] = ()
    can_apply: ClassVar[bool] = False
    """Whether `trueup bridge NAME` takes --apply."""
    default_patience: ClassVar[float] = 120.0
    uses_kafka: ClassVar[bool] = False
    """Whether `check` and `replay` give `system` trueup's Kafka, where there is one."""
    shows_records: ClassVar[bool] = False
    """Whether `check` and `replay` set `show`, to print each record beside its events."""
    show: Callable[[str], None] | None = None
    prompt: ClassVar[re.Pattern[str] | None] = None
    """Matches a shell's prompt in a paste, if a line of the system's own text could be mistaken for one."""

    @abstractmethod
    def translation(self, now: int, patience: float) -> Translation:
        """A new translation, for records that come from files. `now` is 0 unless they go to Kafka."""

    def system(self, kafka: "KafkaCluster | None") -> "System":
        """The running system, not yet connected. `kafka` is trueup's own, which `check` does not have."""
        raise TrueupError("this bridge reads only files: name some, or - for standard input")

    def read_text(self, lines: Iterable[str]) -> Iterable[Fields]:
        """Override this if the system prints text of its own. It then gets each file that is not JSON."""
        raise NotImplementedError

    def label(self, file: str, record: Fields) -> Fields:
        """Override this if a record's meaning depends on the name of its file."""
        return record

    @classmethod
    def arguments(cls) -> list[str]:
        return [
            each.name
            for each in cls.options
            if isinstance(each, click.Argument) and each.required and each.name
        ]

    @classmethod
    def is_live(cls) -> bool:
        return cls.system is not Bridge.system

    @classmethod
    def reads_text(cls) -> bool:
        return cls.read_text is not Bridge.read_text
