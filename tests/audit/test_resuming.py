"""A transaction, and so a checkpoint or a cut, can fall in the middle of one record's work."""

import orjson
import pytest

from tests.audit.runs import at, audited, counts, every, intent, record_run, status
from trueup.audit.evidence import Raw, Recorded
from trueup.audit.export import write_export
from trueup.core import JobStage, MemoryStore, Record, Table
from trueup.core.state.codec import is_row_key
from trueup.log.reading import read_record

KILLS = 12


def interrupted_run(items):
    """The run, the offset of the record that lets every kill go, and the rows and kills after so many of its items."""
    tasks = [
        (1, each) for n in range(KILLS) for each in (intent("j", f"t{n}", "stopping"), status("j", f"t{n}"))
    ]
    pauses = [(second, {"type": "pause", "paused": second == 0}) for second in (0, 5)]
    logs = record_run([*pauses, *tasks, *every(1, 0, 9, type="tick")], partitions=1, upgrade_at=None)
    store = MemoryStore()
    table = Table(store)
    stage = JobStage(table, Recorded(1, logs).manifest.layout(), 0)
    for raw in logs["events-0"]:
        event, origin, _ = read_record(raw.value, raw.headers)
        if event.type == "pause" and not event.paused:
            assert not stage.step(Record(raw.offset, raw.time, event, origin), items)
            break
        stage.step(Record(raw.offset, raw.time, event, origin))
    store.write(*table.flush())
    rows = [Raw(0, 0, key, value) for key, value in store.values.items() if is_row_key(key)]
    return logs, raw.offset, rows, len(stage.take_effects().commands)


@pytest.mark.parametrize("items", [0, KILLS + 6])
def test_from_a_checkpoint_in_the_middle_of_a_record(items, cli, tmp_path):
    logs, offset, rows, sent = interrupted_run(items)
    assert (0 < sent < KILLS) == bool(items)
    logs["events-0"], logs["events-0 checkpoint"] = logs["events-0"][offset:], rows
    evidence = Recorded(1, logs)
    shard = evidence.manifest.inputs[1]
    shard.start, shard.checkpoint_time = offset, at(5)
    shard.outputs_from = {"actions-0": sent, "findings-0": len(logs["findings-0"])}
    write_export(evidence, "log")
    (tmp_path / "same.json").write_text("{}")

    code, out, _ = cli("audit", "log", "--policy", "same.json", "--json")

    what_if, summary = map(orjson.loads, out.splitlines())
    assert (code, counts(summary), what_if["unchanged"]) == (0, [KILLS - sent, 0, 0, 0], KILLS - sent)
    assert cli("explain", "j", "log")[1].count("trueup sends kill") == KILLS - sent


def test_up_to_a_cut_in_the_middle_of_a_record():
    logs, offset, _, sent = interrupted_run(KILLS + 6)
    del logs["actions-0"][sent:]
    evidence = Recorded(1, logs, {"events-0": offset})
    evidence.manifest.inputs[1].processed += 1

    summary, _ = audited(evidence)

    assert (summary["verdict"], summary["matched"]) == ("clean", sent)
