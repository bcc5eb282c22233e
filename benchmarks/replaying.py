"""What `trueup replay` does with each line, timed in a process of its own that has read a snapshot."""

import asyncio
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import cache

import orjson
from load import Load
from programs import Run

from trueup.core import Pipeline
from trueup.gc_tuning import collect_seldom
from trueup.messages.codec import decode


@cache
class _Replay:
    def __init__(self, tasks, shape):
        collect_seldom()
        self.load, self._pipeline, self._now = Load(tasks, shape), Pipeline(), 1_800_000_000_000
        self.feed(map(orjson.dumps, self.load.snapshot()))

    def feed(self, lines):
        began, fed = time.process_time(), 0
        for fed, line in enumerate(lines, 1):
            self._now += fed % 20 == 0
            self._pipeline.feed(decode(line), self._now)
        seconds = time.process_time() - began
        return Run(fed, seconds, seconds)


def _timed(tasks, shape, events):
    replay = _Replay(tasks, shape)
    return replay.feed(list(map(orjson.dumps, replay.load.churn(events))))


@contextmanager
def replaying(tasks, shape):
    """A function that times the replay on so many more events."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        yield lambda events: asyncio.wrap_future(pool.submit(_timed, tasks, shape, events))
