"""A system's records as events to publish, for `trueup send --from`."""

import time
from collections.abc import Callable, Iterable

from trueup.bridges.runtime.reading import RecordReader, bridge_and_files
from trueup.bridges.runtime.run_on import SYNC_EVERY
from trueup.files.opening import Source
from trueup.messages import Event


def now_millis() -> int:
    return time.time_ns() // 1_000_000


def send_translated(
    system: str,
    job_pattern: str | None,
    sources: Iterable[Source],
    put: Callable[[Event], None],
    complain: Callable[[str], None],
) -> int:
    """Returns how many records were rejected. Only a record prompts a sync: a silent pipe may be a broken one."""
    bridge, sources = bridge_and_files(system, job_pattern, sources)
    translation = bridge.translation(now_millis(), bridge.default_patience)
    reader, next_sync = RecordReader(bridge, translation, complain), now_millis() + SYNC_EVERY
    for record in reader.records(sources):
        translation.advance(now_millis())
        reader.apply(record)
        for event in translation.take_events():
            put(event)
        if translation.complete and reader.understood and translation.now >= next_sync:
            put(translation.sync())
            next_sync = translation.now + SYNC_EVERY
    if translation.complete and reader.understood:
        put(translation.sync())
    return reader.rejected
