"""Streams the events in files."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from trueup.files.json_values import Value, read_values
from trueup.files.opening import Source, source_name
from trueup.messages.codec import Unreadable, read_fields
from trueup.messages.envelopes import open_cloud_event
from trueup.messages.internal import AnyEvent
from trueup.messages.text import printable
from trueup.messages.versions import NEWEST, Rules


class Line(NamedTuple):
    """An event, or an error. With both, `event` is what could be saved of a damaged line."""

    source: str
    number: int
    event: AnyEvent | None
    error: str | None = None

    @property
    def complaint(self) -> str:
        return printable(f"{self.source}:{self.number}: {self.error}")


def read_events(sources: Iterable[Source], rules: Rules = NEWEST) -> Iterator[Line]:
    for source in sources:
        name = source_name(source)
        for value in read_values(source):
            yield _read(name, value, rules)


def _read(source: str, value: Value, rules: Rules) -> Line:
    if value.fields is None:
        return Line(source, value.number, None, value.error)
    try:
        return Line(source, value.number, read_fields(open_cloud_event(value.fields), rules=rules))
    except Unreadable as error:
        return Line(source, value.number, error.salvage, str(error))
    except ValueError as error:
        return Line(source, value.number, None, str(error))
