"""What the worker lets in from the nodes topic, on the rows that the real cluster stage keeps."""

from types import SimpleNamespace

import orjson
import pytest

from tests.support.signing import Signed, signed
from trueup.client.node_key import PrivateKey
from trueup.core import Pipeline
from trueup.messages import limits
from trueup.messages.codec import EVENT_TYPES, decode
from trueup.messages.events import NodeKey
from trueup.messages.internal import Relayed
from trueup.messages.versions import rules_of
from trueup.worker.admitting import ALLOWANCE, Admitter

NOW, TOPIC = 1_767_225_600_000, "t.nodes"
N1, N2 = PrivateKey.generate("n1"), PrivateKey.generate("n2")
BEAT = {"type": "heartbeat", "node": "n1"}
STATUS = {"type": "status", "job": "j", "task": "t", "state": "running"}


class Door:
    def __init__(self):
        self.pipeline = Pipeline()
        self.restart()
        for key in (N1, N2):
            self.feed(NodeKey(node=key.node, public_key=key.public))

    def restart(self):
        self.admitter = Admitter(TOPIC, self.pipeline.cluster.store.get)

    def feed(self, event):
        outputs = self.pipeline.feed(event, NOW)
        self.pipeline.cluster.flush()
        return outputs

    def admit(self, record, entered=NOW):
        """The events that are let in, and the cause of the dead letter."""
        events, fault = self.admitter.admit(SimpleNamespace(**record._asdict(), timestamp=entered))
        self.feed(Relayed(position=0, heard_to=0, used=self.admitter.end_batch()))
        return [orjson.loads(value) for _, value in events], fault

    def refusal(self, record, entered=NOW):
        events, fault = self.admit(record, entered)
        assert events == []
        return fault


@pytest.fixture
def door():
    return Door()


def by(key, *events, sent=NOW, topic=TOPIC, **more):
    return signed(key, topic, *events, sent=sent, **more)


def test_an_event_is_tied_to_its_node_and_loses_what_could_outrank_others(door):
    forged = {"seq": 2**63 - 1, "at": "2999-01-01T00:00:00Z", "time": 5, "signed_with": {"key": "x"}}
    tied = {"node": "n1", "attempt": 0, "signed_with": {"key": N1.public[:8], "entered": NOW + 7}}
    assert door.admit(by(N1, STATUS | forged), NOW + 7) == ([STATUS | tied], None)


@pytest.mark.parametrize(
    "kind",
    [
        *sorted(EVENT_TYPES.keys() - {"heartbeat", "inventory", "status", "ack", "node"}),
        "relayed",
        "gate",
        "upgrade",
        "node_report",
        "settled_sync",
        " Pause",
        None,
        ["status"],
    ],
)
def test_no_other_kind_of_event_gets_in(door, kind):
    event = {"type": kind, "node": "n1", "job": "j", "task": "t", "want": "stopping", "paused": False}
    assert "a node may not send" in door.refusal(by(N1, event))


@pytest.mark.parametrize(
    ("event", "cause"),
    [
        (BEAT | {"node": "n2"}, "is about n2"),
        (STATUS | {"node": "n2"}, "is about n2"),
        (STATUS | {"node": "n2", "witness": True}, "is about n2"),
        (STATUS | {"node": "n2", "message": []}, "is about n2"),
        ({"type": "inventory", "node": "n2", "tasks": [], "witness": True, "obeys": []}, "is about n2"),
        ({"type": "inventory", "node": "n2", "tasks": []}, "is about n2"),
        ({"type": "ack", "node": "n2", "command": "c", "result": "refused"}, "is about n2"),
        ({"type": "node", "node": "n2", "state": "down"}, "is about n2"),
        *(({"type": "node", "node": "n1", "state": s}, "own state down") for s in ("up", "gone", "draining")),
        ({"type": "node", "node": "n1", "state": "down", "labels": {}}, "no labels"),
        (STATUS | {"attempt": 2**63}, "attempt"),
    ],
)
def test_a_refused_event_takes_no_other_with_it(door, event, cause):
    events, fault = door.admit(by(N1, event, BEAT))
    assert [each["type"] for each in events] == ["heartbeat"]
    assert fault.startswith("event 1 from n1: ")
    assert cause in fault


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        (Signed(b"n1", orjson.dumps(BEAT), []), "not signed"),
        (Signed(None, None, [("trueup-key", None)]), "not signed"),
        (by(N1, BEAT)._replace(key=b"n2"), "n2 has no key"),
        (by(N1, BEAT)._replace(key=b"\xff" * 100_000), "has no key"),
        (by(PrivateKey.generate("n1"), BEAT), "n1 has no key"),
        (by(N1, BEAT)._replace(value=by(N1, STATUS).value), "not signed with the key"),
        (by(N1, BEAT)._replace(value=None), "not signed with the key"),
        (by(N2)._replace(headers=[by(N2).headers[0], ("trueup-node-signature", b"\xff")]), "not signed with"),
        (by(N1, BEAT, topic="other.nodes"), "for the topic other.nodes"),
        (by(N1, BEAT, sent=NOW - 301_000), "is it a copy?"),
        (by(N1, BEAT, sent=2**63 - 1), "is it a copy?"),
        (by(N1, value=b"\x00\xff"), "not JSON"),
        (by(N1, value=b"[" * 100_000), "not JSON"),
        (by(N1, value=b"[]"), "unreadable"),
        (by(N1, 7), "unreadable"),
        (by(N1, *[BEAT] * 1001), "at most 1000"),
        (by(N1, value=b" " * 5_000_000), "over the limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_forged_or_unreadable_record_is_refused_whole(door, record, cause):
    assert cause in door.refusal(record)


def test_an_event_that_would_outgrow_the_topic_is_refused(door):
    task = {"task": "t", "copies": [{"id": "a"}] * limits.MAX_COPIES}
    tasks = [task] * (3_500_000 // len(orjson.dumps(task)))
    look = {"type": "inventory", "witness": True, "node": "n1", "tasks": tasks}
    assert "over the limit" in door.refusal(by(N1, look))


def test_a_copy_is_refused_also_by_the_next_owner_and_after_many_sessions(door):
    first, second = (by(N1, BEAT, session="a", sent=NOW + step) for step in (0, 1))
    assert door.admit(first)[1] is door.admit(second)[1] is None
    door.restart()
    assert all("copy" in door.refusal(each) for each in (first, second))
    for step in range(2, 100):
        assert door.admit(by(N1, BEAT, sent=NOW + step))[1] is None
    assert all("copy" in door.refusal(each) for each in (first, second))
    assert door.admit(by(N1, BEAT, session="a", sent=NOW + 100))[1] is None


def test_two_programs_share_a_key(door):
    for session, sent in (("a", 10), ("b", 5), ("a", 11), ("b", 6)):
        assert door.admit(by(N1, BEAT, session=session, sent=NOW + sent))[1] is None


def test_revoking_one_key_leaves_the_others(door):
    newer = PrivateKey.generate("n1")
    door.feed(NodeKey(node="n1", public_key=newer.public))
    door.feed(NodeKey(node="n1", public_key=N1.public, revoked=True))
    assert "revoked" in door.refusal(by(N1, BEAT))
    assert door.admit(by(newer, BEAT))[1] is None
    door.feed(NodeKey(node="n1", revoked=True))
    assert "revoked" in door.refusal(by(newer, BEAT))
    assert door.admit(by(N2, STATUS))[1] is None


def test_a_key_too_many_is_a_finding(door):
    more = [door.feed(NodeKey(node="n1", public_key=f"{number:02x}" * 32)) for number in range(16)]
    assert [[each.kind for each in outputs] for outputs in more] == [[]] * 15 + [["key_refused"]]


def test_a_flood_spends_only_its_own_nodes_allowance(door):
    burst = [{"type": "inventory", "node": "n1", "tasks": []}] * 1000
    faults = [door.admit(by(N1, *burst))[1] for _ in range(ALLOWANCE // 50_000 + 1)]
    assert faults[0] is None
    assert "n1 sends too much" in faults[-1]
    assert door.admit(by(N2, STATUS))[1] is None
    later = NOW + 600_000
    assert door.admit(by(N1, *burst, sent=later), later)[1] is None


def test_version_1_knows_nothing_of_keys():
    first = rules_of(1)
    assert decode(orjson.dumps(STATUS | {"signed_with": 7}), rules=first) == decode(orjson.dumps(STATUS))
    with pytest.raises(ValueError, match="no event type 'node_key'"):
        decode(b'{"type":"node_key","node":"n1","revoked":true}', rules=first)
