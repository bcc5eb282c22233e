import random

import pytest

from trueup.core import MemoryStore
from trueup.core.state.ordering import Ordering


@pytest.mark.parametrize(("seed", "size"), [(0, 10), (1, 100), (2, 5000), (3, 5000)])
def test_ordered_reads_see_pending_writes(seed, size):
    dice, store = random.Random(seed), MemoryStore()
    ordering, members = Ordering(store), {b"x\xff": set(), b"y\xff": set()}
    for step in range(12_000):
        bucket, suffix = dice.choice(list(members)), (dice.randrange(size) * 13).to_bytes(2)
        if suffix not in members[bucket]:
            members[bucket].add(suffix)
            ordering.add(bucket, suffix)
        elif step > 6000:
            gone = dice.choice([suffix, min(members[bucket])])
            members[bucket].remove(gone)
            ordering.remove(bucket, gone)
        if dice.random() < 0.1:
            start = dice.choice([b"", suffix, suffix + b"\0"])
            assert ordering.first(bucket, start) == min(
                (s for s in members[bucket] if s >= start), default=None
            )
        if dice.random() < 0.002:
            added, removed = ordering.take_changes()
            store.write(dict.fromkeys(added, b""), dict.fromkeys(removed))
            assert set(store.values) == {b + s for b, suffixes in members.items() for s in suffixes}
