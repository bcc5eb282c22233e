"""Sample records, or one reading of the live sources, for `trueup check` and `trueup replay`."""

from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import PurePath
from typing import Any

import orjson

from trueup.bridges.custom.events import Jobs, Made, Record, make_events
from trueup.bridges.custom.model import BridgeFile, Source
from trueup.bridges.sdk import (
    Fields,
    Summary,
    Translation,
    Update,
    clipped,
    from_millis,
    parse_time,
    to_millis,
)
from trueup.messages import Event, encode

_SHOWN_CHARACTERS = 400


def labelled(file: BridgeFile, file_name: str, sample: Fields) -> Fields:
    """A sample with the name of its source, if that can be told, and out of the way of trueup's own fields."""
    stem = PurePath(file_name.removesuffix(".gz")).stem
    named = sample.get("source", sample.get("topic"))
    if ("value" in sample or "payload" in sample) and _sources_named(file, named):
        return {"source": named, "envelope": sample}
    for name in (stem, file.source[0].name if len({each.name for each in file.source}) == 1 else None):
        if _sources_named(file, name):
            return {"source": name, "envelope": {"value": sample}}
    return sample


def _sources_named(file: BridgeFile, name: object) -> list[Source]:
    found = [each for each in file.source if each.name == name]
    found = found or [each for each in file.source if name in (each.topic, each.speaks_for) and name]
    return found if len({each.name for each in found}) == 1 else []


def _record_in(envelope: Fields) -> Record:
    """It also reads the lines of `kcat -J` and of `trueup dead-letters --json`."""
    value = envelope.get("value", envelope.get("payload"))
    if isinstance(value, str):
        try:
            value = orjson.loads(value)
        except orjson.JSONDecodeError as error:
            raise ValueError(f"the value is not JSON: {error.msg}") from None
    headers = envelope.get("headers") or {}
    if isinstance(headers, list):
        headers = dict(zip(map(str, headers[::2]), headers[1::2], strict=False))
    time = None
    if (given := envelope.get("time", envelope.get("ts"))) is not None:
        moment = parse_time(str(given))
        if moment.tzinfo is None or not 1970 <= moment.year < 2200:
            raise ValueError("time should be of these years, and have its offset from UTC")
        time = to_millis(moment)
    try:
        parts = [orjson.dumps(each) for each in (value, envelope.get("key"), headers)]
    except TypeError as error:
        raise ValueError(f"not JSON: {error}") from None
    return Record(None if value is None else parts[0], parts[1], parts[2], time)


class CustomTranslation(Translation):
    undated_is_old = True

    def __init__(self, file: BridgeFile, patience: float, show: Callable[[str], None] | None) -> None:
        super().__init__(0)
        self._file, self._jobs, self._show = file, Jobs(file, patience), show
        self._records: Counter[str] = Counter()
        self._heard: set[str] = set()
        self._missed, self._excused = False, 0

    def split(self, record: Fields) -> Iterable[Any]:
        sources = _sources_named(self._file, record.get("source")) if "envelope" in record else []
        if not sources:
            names = ", ".join(dict.fromkeys(each.name for each in self._file.source))
            raise ValueError(
                f'which source is this from? Name the file after one of {names}, or write {{"source": …, "value": …}}'
            )
        sample = _record_in(record["envelope"])
        for source in sources:
            made = make_events(source, sample)
            apply = partial(self.take, source, sample, made)
            yield {"update": Update(apply, sample.time, sample.time or 0, listed=source.command is not None)}
            if made.cause:
                yield {"cause": f"{source.name}: {made.cause}"}

    def parse(self, part: Fields) -> Update:
        if "cause" in part:
            raise ValueError(part["cause"])
        update: Update = part["update"]
        return update

    def take(self, source: Source, record: Record, made: Made) -> None:
        """If the record has failed, `missed_a_record` is called next."""
        self._records[source.name] += 1
        self.heard_from(source)
        self._excused += bool(made.cause) and not (made.missed and (source.is_scheduler or source.command))
        if self._show:
            self._show(
                f"{source.name}: {clipped((record.value or b'(tombstone)').decode(), _SHOWN_CHARACTERS)}"
            )
            for line in [*map(_shown, made.events), *([f"failed: {made.cause}"] if made.cause else [])] or [
                "nothing"
            ]:
                self._show(f"    -> {line}")
        time = None if record.time is None else from_millis(record.time)
        self.emit(*(each.model_copy(update={"time": time}) for each in self._jobs.declaring(made.events, 0)))

    def heard_from(self, source: Source) -> None:
        self._heard.add(source.name)
        self.complete = bool(self._file.scheduler) and not self._missed and not self._unheard()

    def missed_a_record(self) -> bool:
        if self._excused:
            self._excused -= 1
            return False
        first, self._missed, self.complete = not self._missed, True, False
        return first

    def summary(self) -> Summary:
        unchecked = [f"what needs a sync, since there are no records of {name}" for name in self._unheard()]
        silent = [each.name for each in self._file.executors if each.name not in self._heard]
        unchecked += [f"what runs, since there are no records of {name}" for name in silent]
        if not self._file.scheduler:
            unchecked.append("what needs a sync, since no source speaks for the scheduler")
        if self._missed:
            unchecked.append("what needs a sync, since a record has failed")
        return Summary({f"{name} record": self._records[name] for name in sorted(self._heard)}, unchecked)

    def _unheard(self) -> list[str]:
        return [each.name for each in self._file.scheduler if each.name not in self._heard]


def _shown(event: Event) -> str:
    """Without the defaults, and without what the bridge adds to put events in order."""
    given = event.model_fields_set - {"seq", "at"}
    return orjson.dumps({k: v for k, v in orjson.loads(encode(event)).items() if k in given}).decode()
