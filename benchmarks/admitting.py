"""The CPU time that the owner of cluster-0 spends on checking one signed heartbeat.

Run it from the repository's root, as `python -m benchmarks.admitting`.
"""

import time
from types import SimpleNamespace

from tests.support.signing import signed
from trueup.client.node_key import PrivateKey
from trueup.core import Pipeline
from trueup.messages.events import NodeKey
from trueup.worker.admitting import Admitter

NODES, ROUNDS, TOPIC = 2000, 5, "trueup.nodes"


def main() -> None:
    pipeline, now = Pipeline(), round(time.time() * 1000)
    keys = [PrivateKey.generate(f"n{number}") for number in range(NODES)]
    for key in keys:
        pipeline.feed(NodeKey(node=key.node, public_key=key.public), now)
    pipeline.cluster.flush()
    admitter, spent = Admitter(TOPIC, pipeline.cluster.store.get), 0.0
    for _ in range(ROUNDS):
        records = [
            SimpleNamespace(
                **signed(key, TOPIC, {"type": "heartbeat", "node": key.node})._asdict(), timestamp=now
            )
            for key in keys
        ]
        began = time.process_time()
        verdicts = [admitter.admit(record) for record in records]
        admitter.end_batch()
        spent += time.process_time() - began
        assert all(verdict.events for verdict in verdicts)
    print(f"{spent / NODES / ROUNDS * 1e6:.0f} µs of CPU for each record")


if __name__ == "__main__":
    main()
