"""What the bridge says as the programs' lists change."""

from datetime import timedelta

from tests.support.commands import command
from trueup.bridges.custom.listings import Listings, Round
from trueup.bridges.custom.model import BridgeFile
from trueup.bridges.sdk import from_millis
from trueup.messages import Heartbeat, Intent, Status

NOW = 1_800_000_000_000
RECORDS = {"command": ["records"], "speaks_for": "scheduler", "events": "."}
TASKS = {"command": ["tasks"], "speaks_for": "executors", "events": "."}
RECORD_TOPIC = {"topic": "records", "speaks_for": "scheduler", "events": ".", "complete": True}


def wanted(task):
    return Intent(job="j", task=task, want="running", node="n")


def running(task):
    return Status(job="j", task=task, state="running", node="n")


class Bridge:
    def __init__(self, *sources, remembered=(), patience=0):
        self.file = BridgeFile.model_validate({"source": sources})
        self.listings = Listings(self.file, NOW, patience)
        self.listings.advance(NOW)
        self.listings.opening_events(None, remembered)

    def lists(self, *lists, whole=True):
        self.listings.begin_round()
        self.listings.take(Round(list(zip(self.file.programs, lists, strict=True)), True, whole))
        self.events = self.listings.take_events()
        return [
            (each.task, getattr(each, "state", None) or each.want) if hasattr(each, "task") else each.key
            for each in self.events
            if each.type != "job"
        ]


def test_only_changes_are_sent_and_only_a_whole_round_shows_an_absence():
    bridge = Bridge(RECORDS, TASKS, patience=60)
    both = [wanted("a"), wanted("b")], [running("a"), running("b")]
    assert len(bridge.lists(*both)) == 4
    assert bridge.lists(*both) == []
    assert bridge.lists([], [], whole=False) == [] and bridge.listings.epoch == NOW
    assert bridge.lists([wanted("a")], [running("a")]) == [("a", "running"), ("b", "lost")]
    job, intent, _ = bridge.events
    assert job.epoch == intent.epoch == bridge.listings.epoch > NOW and job.policy.patience == 60


def test_a_task_that_left_while_the_bridge_was_off_is_lost_with_or_without_its_memory():
    first = Bridge(RECORDS, TASKS)
    first.lists([wanted("a"), wanted("b")], [running("a"), running("b")])
    later = [wanted("a"), wanted("b")], [running("a")]
    assert ("b", "lost") in Bridge(RECORDS, TASKS, remembered=first.listings.nodes).lists(*later)
    other = Bridge(RECORDS, TASKS)
    assert ("b", "lost") not in other.lists(*later)
    assert other.lists(*later) == [("b", "lost")]


def test_a_probe_is_answered_by_a_later_run_and_only_by_a_list_of_all_tasks():
    def answers(bridge, listed):
        bridge.lists(listed)
        for task in "ab":
            assert bridge.listings.answer_probe(command("probe", job="j", task=task))
        assert bridge.listings.take_events() == []
        return bridge.lists(listed)

    assert answers(Bridge(TASKS), [running("a")]) == [("a", "running"), ("b", "lost")]
    assert answers(Bridge(TASKS), [Heartbeat(node="n")]) == ["n"]
    assert answers(Bridge(TASKS | {"complete": False}), [running("a")]) == [("a", "running")]
    assert answers(Bridge(TASKS, RECORD_TOPIC | {"speaks_for": "executors"}), [running("a")]) == [
        ("a", "running")
    ]


def test_beside_a_topic_no_epoch_is_raised_and_a_record_that_stays_away_is_closed():
    for complete, want in ((True, "finished"), (False, "unlisted")):
        bridge = Bridge(RECORDS, RECORD_TOPIC | {"complete": complete})
        bridge.lists([wanted("a"), wanted("b")])
        assert bridge.lists([wanted("a")]) == []
        assert bridge.lists([wanted("a")]) == [("b", want)]
        assert bridge.listings.epoch == 0


def test_a_heartbeat_with_a_time_counts_only_when_that_moves():
    def beat(node, seconds_ago):
        return Heartbeat(node=node, at=from_millis(NOW) - timedelta(seconds=seconds_ago))

    bridge = Bridge(TASKS)
    assert bridge.lists([beat("well", 1), beat("dead", 600), beat("slow-clock", 600)]) == ["well"]
    assert bridge.lists([beat("well", 1), beat("dead", 600), beat("slow-clock", 590)]) == ["slow-clock"]
