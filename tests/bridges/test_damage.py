"""Whatever stands in any field of any record, a translation complains or goes on. It never raises."""

import copy

import pytest

from tests.bridges import helios_records as helios
from tests.bridges import test_arvados as arvados
from tests.bridges import test_kubernetes as kubernetes
from tests.bridges import test_mesos as mesos
from tests.bridges import test_nomad as nomad
from tests.bridges.replays import write
from trueup.bridges.registry import bridge_for_files
from trueup.bridges.runtime.reading import RecordReader
from trueup.messages.times import from_millis

SAMPLES = {
    "nomad": nomad.stream(
        *nomad.RUNNING, *nomad.UPDATING, nomad.node("down", StatusUpdatedAt=1), nomad.evaluation()
    ),
    "kubernetes": [
        {"kind": "List", "items": [kubernetes.node(1, 0, **kubernetes.TAINTED)]},
        *kubernetes.watch(kubernetes.pod(2, 0, grace=30), deleted=True),
        kubernetes.with_containers(kubernetes.pod(3, 0), main=1, proxy=None),
    ],
    "mesos": [mesos.count(1), *mesos.KNOWN, mesos.launch("journal.3"), mesos.OFFER],
    "arvados": [arvados.listing(0, arvados.container("a", "Locked")), arvados.processes(1, "a")],
    "helios": [helios.group(0), helios.status(1, "START", "RUNNING"), helios.hosts(2, running=[helios.WEB])],
}
WRONG = [None, "", "x" * 2000, -1, 2**63 - 1, 1.5, True, [], [None], {}, {"value": []}]


def damaged(value):
    """Copies of a JSON value, each with one part replaced."""
    yield from WRONG
    if isinstance(value, dict | list | tuple):
        for key in value if isinstance(value, dict) else range(len(value)):
            for part in damaged(value[key]):
                changed = copy.copy(value) if isinstance(value, dict) else list(value)
                changed[key] = part
                yield changed


@pytest.mark.parametrize("system", SAMPLES)
def test_no_damaged_record_raises(system, tmp_path):
    records = [each for record in SAMPLES[system] for each in (*damaged(record), record)]
    bridge, complaints, events = bridge_for_files(system), [], []
    translation = bridge.translation(0, 0)
    reader = RecordReader(bridge, translation, complaints.append)
    for entry in reader.records([write(tmp_path / "records", records)]):
        assert from_millis(entry.time or 0).year < 3000
        reader.apply(entry)
        events += translation.take_events()
    assert translation.summary().read
    assert len(complaints) == reader.rejected > 0
    assert {"intent", "status"} & {event.type for event in events}
    assert all(len(complaint) < 1000 for complaint in complaints)
