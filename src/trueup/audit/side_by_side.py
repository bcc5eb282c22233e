"""Replays the shards of a long audit in processes of their own, as many at a time as there are cores."""

import multiprocessing
import os
import pickle
import signal
import tempfile
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import AbstractContextManager, suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple

from trueup.audit.calling import Caller
from trueup.audit.coverage import Replayed
from trueup.audit.evidence import Evidence, Input
from trueup.audit.matching import Candidate
from trueup.audit.replay import replaying
from trueup.audit.scope import Scope
from trueup.errors import TrueupError
from trueup.gc_tuning import collect_seldom

# Below this, starting the processes takes longer than they save.
LEAST_RECORDS = 100_000
_MOST_PROCESSES = 8


class Spread(NamedTuple):
    """How other processes get at the same evidence."""

    reopen: Callable[[], AbstractContextManager[Evidence]]
    """It is pickled."""
    on_progress: Callable[[int], object]


def replay_side_by_side(
    spread: Spread, shards: list[Input], scope: Scope, add: Callable[[Candidate], object]
) -> Iterator[Replayed]:
    """In the order of `shards`, with the same candidates in the same order as one process would add."""
    # RocksDB's threads would not survive a fork.
    context = multiprocessing.get_context("spawn")
    lifeline, held = context.Pipe(duplex=False)
    processes = min(os.cpu_count() or 1, len(shards), _MOST_PROCESSES)
    with (
        tempfile.TemporaryDirectory(prefix="trueup-audit-") as scratch,
        ProcessPoolExecutor(processes, context, _prepare, (lifeline, scratch)) as pool,
        held,
    ):
        largest_first = sorted(shards, key=Input.size, reverse=True)
        begun = {each.name: pool.submit(_replay, spread.reopen, each, scope) for each in largest_first}
        for shard in shards:
            try:
                replayed, path = begun[shard.name].result()
            except BrokenProcessPool:
                raise TrueupError(f"the replay of {shard.name} was ended: is memory short?") from None
            with path.open("rb") as file:
                while file.peek(1):
                    add(pickle.load(file))
            path.unlink()
            spread.on_progress(shard.size())
            yield replayed
        pool.shutdown()


def _prepare(lifeline: Connection, scratch: str) -> None:
    def end_with_the_audit() -> None:
        with suppress(EOFError):
            lifeline.recv()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    tempfile.tempdir = scratch
    threading.Thread(target=end_with_the_audit, daemon=True).start()
    collect_seldom()


def _replay(
    reopen: Callable[[], AbstractContextManager[Evidence]], shard: Input, scope: Scope
) -> tuple[Replayed, Path]:
    path = Path(tempfile.gettempdir(), shard.name)
    with reopen() as evidence, path.open("wb") as file, replaying(evidence, shard) as replay:
        return Caller(evidence.manifest, scope, lambda each: pickle.dump(each, file)).replay(replay), path
