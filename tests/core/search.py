"""Runs fresh random logs, and checks that the rules come to an end on each and never fail.

python -m tests.core.search LOGS [FIRST_SEED]
"""

import random
import sys

from tests.core.logs import play, random_log, two_partitions, with_mishaps
from trueup.core.engine.pipeline import MemoryShard

# Far above what an hour's timers need among a few dozen rows, and below what would set a job aside.
MOST_WORK = 5000


class Bounded(MemoryShard):
    def process(self, record):
        assert self.stage.step(record, MOST_WORK), "a record's work does not end"

    def advance(self, time):
        assert self.stage.advance(self.offset, time, MOST_WORK), "the timers do not end"


def check_ending(log, rules):
    for _, _, outputs in play(log, two_partitions(Bounded, rules)):
        assert not [output for output in outputs if getattr(output, "kind", None) == "set_aside"]


def log_of(seed):
    """One log in fifty is long, and every other one has mishaps."""
    log = random_log(seed, 1500 if seed % 100 < 2 else 10 + seed % 111)
    return with_mishaps(log, seed) if seed % 2 else log


if __name__ == "__main__":
    first = int(sys.argv[2]) if len(sys.argv) > 2 else random.randrange(2**32)
    events = failed = 0
    for seed in range(first, first + int(sys.argv[1])):
        events += len(log := log_of(seed))
        try:
            check_ending(log, 2)
        except Exception as error:
            failed += 1
            print(f"seed {seed}: {error!r}", flush=True)
    print(f"seeds {first} to {seed}: {events} events, {failed} logs failed")
    sys.exit(bool(failed))
