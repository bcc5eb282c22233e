from collections import Counter

from hypothesis import given, settings
from hypothesis import strategies as st

from trueup.log.shards import Shard
from trueup.worker.placement import place

EVENTS = [Shard("events", number) for number in range(7)]
SHARDS = [Shard("cluster", 0), *EVENTS]
COPIES = st.dictionaries(
    st.sampled_from("abcde"),
    st.dictionaries(st.sampled_from(SHARDS), st.sampled_from(["owned", "warm", "stale"])),
    min_size=1,
)


def owners(roles):
    return {
        shard: worker for worker, mine in roles.items() for shard, role in mine.items() if role == "owner"
    }


def caught_up(roles):
    return {
        worker: {shard: "owned" if role == "owner" else "warm" for shard, role in mine.items()}
        for worker, mine in roles.items()
    }


@settings(derandomize=True, deadline=None)
@given(COPIES, st.integers(0, 2))
def test_every_shard_has_one_owner_who_is_warm_if_anyone_is(copies, standbys):
    roles = place(SHARDS, copies, standbys)
    for shard in SHARDS:
        held = Counter(mine.get(shard) for mine in roles.values())
        assert held["owner"] == 1
        assert held["standby"] + held["warming_standby"] >= min(standbys, len(copies) - 1)
        assert held["standby"] <= standbys
        warm = [worker for worker in copies if copies[worker].get(shard) in ("owned", "warm")]
        assert not warm or owners(roles)[shard] in warm


@settings(derandomize=True, deadline=None)
@given(COPIES, st.integers(0, 2))
def test_once_the_heirs_have_caught_up_the_shares_are_even_and_stay(copies, standbys):
    roles = place(SHARDS, caught_up(place(SHARDS, copies, standbys)), standbys)
    roles = place(SHARDS, caught_up(roles), standbys)
    shares = [sum(mine.get(shard) == "owner" for shard in EVENTS) for mine in roles.values()]
    assert max(shares) - min(shares) <= 1
    assert place(SHARDS, caught_up(roles), standbys) == roles


def test_a_standby_takes_over_although_it_has_its_share_and_another_worker_is_idle():
    busy = dict.fromkeys(EVENTS[:4], "owned") | dict.fromkeys(EVENTS[4:], "warm")
    roles = place(EVENTS, {"busy": busy, "idle": {}}, standbys=1)
    assert set(owners(roles).values()) == {"busy"}
    assert list(roles["idle"].values()).count("warming_standby") == 3
