"""A node's key file, and what the client does with it when the broker's clock and its own disagree."""

import orjson
import pytest

from trueup.client import Client, TrueupError, Unreachable
from trueup.client.node_key import PrivateKey
from trueup.client.sender import Sender
from trueup.client.signer import Signer
from trueup.kafka.connection import Connection
from trueup.messages import Heartbeat, Status


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_key_is_read_however_it_was_saved(tmp_path, encoding):
    key, path = PrivateKey.generate("nœud/1"), tmp_path / "n.key"
    key.write(path)
    path.write_bytes(path.read_text().replace("\n", "\r\n").encode(encoding))
    read = PrivateKey.read(path)
    assert (read.node, read.public) == (key.node, key.public)
    with pytest.raises(TrueupError, match="exists"):
        key.write(path)


@pytest.mark.parametrize("text", ["", "[]", "hunter2", '{"node":"n1","private_key":"hunter2"}', '{"node":7}'])
def test_another_file_is_refused_and_not_quoted(tmp_path, text):
    (path := tmp_path / "n.key").write_text(text)
    with pytest.raises(TrueupError, match="is not a node's key") as refusal:
        Client("127.0.0.1:1", node_key=path)
    assert "hunter2" not in str(refusal.value)


class BrokerIn2001(Sender):
    now = 1_000_000_000_000

    def __init__(self):
        super().__init__(Connection("127.0.0.1:1"), 1)
        self.reports = []

    async def send(self, records):
        self.reports += [orjson.loads(record.value) for record in records]
        return [self.now]


async def test_records_are_dated_by_the_brokers_clock_and_a_jump_ends_the_session():
    signer = Signer(broker := BrokerIn2001(), "t.nodes", PrivateKey.generate("n1"))
    await signer.start()
    times = await signer.publish([Status(job="j", task="t", state="running")] * 1001)
    assert times == [broker.now] * 1001
    _, first, second = broker.reports
    assert (len(first["events"]), len(second["events"])) == (1000, 1)
    assert broker.now <= first["sent"] < second["sent"] < broker.now + 60_000
    broker.now += 3_600_000
    with pytest.raises(Unreachable, match="clock has jumped"):
        await signer.publish([Heartbeat(node="n1")])
