import pytest

from tests.bridges.replays import SECRET, START


def uuid(name):
    return f"zzzzz-dz642-{name:0>15}"


def container(name, state, lock_count=1, priority=1):
    return {
        "uuid": uuid(name),
        "state": state,
        "lock_count": lock_count,
        "priority": priority,
        "runtime_token": SECRET,
    }


def listing(second, *containers, **page):
    fields = {"kind": "arvados#containerList", "offset": 0, "items_available": len(containers)}
    return fields | {"items": containers, "time": START + second} | page


def processes(second, *lines, node="one"):
    lines = [
        line if line in ("broken", "?!") else " ".join([uuid(line.split()[0]), *line.split()[1:]])
        for line in lines
    ]
    return {"node": node, "crunch_run_list": "".join(f"{line}\n" for line in lines), "time": START + second}


def named(result):
    return [(action, task.removeprefix("zzzzz-dz642-").lstrip("0")) for action, _, task in result.commands]


def test_where_the_queue_and_the_pool_disagree(replay):
    before = [container(name, "Running") for name in ("fine", "finished", "unlisted", "died", "held")]
    before += [container(name, "Locked") for name in ("requeued", "neverran")]
    after = [container("fine", "Running"), container("finished", "Complete"), container("died", "Running")]
    after += [
        container("held", "Running", priority=0),
        container("requeued", "Queued"),
        container("neverran", "Locked"),
    ]
    alive = "fine", "finished", "unlisted", "held", "requeued"
    records = [listing(0, *before), processes(1, *alive, "died", "neverran")]
    assert replay("arvados", records).commands == []

    result = replay("arvados", [*records, listing(60, *after), processes(61, *alive, "neverran stale")])
    assert sorted(named(result)) == [
        ("cancel", "died"),
        *(("kill", name) for name in ("finished", "held", "requeued", "unlisted")),
        ("requeue", "neverran"),
    ]


def test_work_found_nowhere_is_not_cancelled_while_any_node_is_unknown(replay):
    silent = {"node": "two", "crunch_run_list": None}
    records = [silent, listing(0, *(container(name, "Running") for name in "abc")), processes(60, "b")]
    assert replay("arvados", records).commands == []
    assert replay("arvados", [*records, processes(61, "a", "c", node="two")]).commands == []
    assert named(replay("arvados", [*records, processes(61, "c", node="two")])) == [("cancel", "a")]


def test_an_empty_list_proves_nothing_until_that_node_has_shown_a_process(replay):
    both = listing(0, container("a", "Running"), container("b", "Running"))
    blind = replay("arvados", [both, processes(1), processes(60), both | {"time": START + 61}])
    assert (blind.commands, blind.findings) == ([], ["empty_process_lists"])
    assert (
        replay("arvados", [both, processes(1), processes(60, "a", node="two"), processes(61)]).commands == []
    )
    assert named(replay("arvados", [both, processes(1, "a"), processes(60)])) == [
        ("cancel", "a"),
        ("cancel", "b"),
    ]


def test_another_clusters_containers_are_left_alone(replay):
    shared = processes(1, "a", "stray")
    shared["crunch_run_list"] += f"{uuid('b').replace('zzzzz', 'other')}\n"
    ours = listing(0, container("a", "Running"))
    assert (
        named(replay("arvados", [ours, shared]))
        == named(replay("arvados", [shared, ours]))
        == [("kill", "stray")]
    )
    assert replay("arvados", [listing(0), shared]).commands == []


def test_a_process_seen_before_its_new_lock_is_not_killed_as_the_old_one(replay):
    records = [
        listing(0, container("a", "Queued")),
        processes(5, "a"),
        listing(10, container("a", "Locked", 2)),
    ]
    result = replay("arvados", [*records, processes(25, "a")])
    assert result.commands == []
    assert [event.tasks[0].attempt for event in result.events if event.type == "inventory"] == [1, 2]


@pytest.mark.parametrize(
    "pages",
    [
        [{"items_available": 2}, {"items_available": 2, "offset": 1}],
        [{"items_available": 2}, {"items_available": 1}],
        [{"items_available": None}, {"items_available": None}, {"items_available": None, "items": []}],
    ],
)
def test_only_the_last_page_is_a_sync(replay, pages):
    first, *rest = (
        listing(0, container(f"c{number}", "Running"), **page) for number, page in enumerate(pages)
    )
    running = processes(0, "c0", "c1", "stray")
    assert replay("arvados", [running, first]).commands == []
    assert named(replay("arvados", [running, first, *rest])) == [("kill", "stray")]


def test_a_listing_with_something_missing_is_no_sync(replay):
    running = processes(0, "a")
    assert replay("arvados", [running, listing(0, offset=100, items_available=100)]).commands == []
    result = replay("arvados", [running, listing(0, {"uuid": uuid("a")})])
    assert result.commands == []
    assert result.complaints[0].endswith(":2: state is missing")


def test_a_line_that_is_not_understood_proves_no_omission_and_a_broken_node_drains(replay):
    result = replay(
        "arvados", [listing(0, container("a", "Running")), processes(1, "a"), processes(60, "?!", "broken")]
    )
    assert result.commands == []
    assert [event.state for event in result.events if event.type == "node"] == ["draining"]
