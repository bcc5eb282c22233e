"""Every use that these tests make of trueup's private modules, so that a rename changes only this file."""

from contextlib import closing

from trueup.agent.pool import Pool
from trueup.audit.export import open_export
from trueup.bridges.runtime.node_memory import NodeMemory
from trueup.cli.main import main
from trueup.client.ledger import Ledger
from trueup.core import ClusterStage, JobStage, MemoryStore, Record, Table, reindex
from trueup.dispatch.records import Records
from trueup.log.reading import read_record
from trueup.messages import encode

__all__ = ["main"]


def replay_arguments(rules):
    """The start of a `trueup replay` under one version of the rules."""
    return ["replay", "--rules", str(rules)]


def fold(export):
    """All that each record of an export leads to, as lines of bytes: commands, findings, forwards and rows."""
    with open_export(export) as evidence:
        for shard in evidence.manifest.inputs:
            store, layout = MemoryStore(), evidence.manifest.layout()
            rows = {raw.key: raw.value for raw in evidence.read(shard.checkpoint)}
            store.write(rows, reindex(store, rows))
            table = Table(store)
            stage = (
                JobStage(table, layout, shard.partition)
                if shard.stage == "events"
                else ClusterStage(table, layout)
            )
            for raw in evidence.read(shard.name):
                event, origin, _ = read_record(raw.value, raw.headers)
                if event is not None:
                    stage.step(Record(raw.offset, raw.time, event, origin))
                for line in _effects(stage.take_effects()) + _flush(table, store):
                    yield b"%b@%d %b" % (shard.name.encode(), raw.offset, line)


def _effects(effects):
    return [encode(output) for output in (*effects.findings, *effects.commands)] + [
        b"forward %b-%d %a %b %b"
        % (each.topic.encode(), each.partition, each.key, each.origin.to_header(), encode(each.event))
        for each in effects.forwards
    ]


def _flush(table, store):
    """The rows whose stored bytes change. Indexes are left out: they are local, and can be rebuilt."""
    rows, index = table.flush()
    changed = [key for key in sorted(rows) if rows[key] != store.get(key)]
    store.write(rows, index)
    return [b"row %a %b" % (key, rows[key] or b"deleted") for key in changed]


def _ledger(stored):
    with closing(Ledger(stored / "ledger.db")) as ledger:
        answers = {name: list(ledger.answer(name)) for name in ("done", "refused", "failed")}
        return {
            "answers": answers,
            "bookmarks": {str(number): time for number, time in ledger.bookmarks().items()},
        }


def _agent(stored):
    return {
        task.directory.name: task.saved.model_dump(mode="json") | {"process": list(task.process or ())}
        for task in Pool(stored / "agent" / "tasks").tasks.values()
    }


def _dispatcher(stored):
    records = Records.read(stored / "dispatcher" / "records.db")
    tables = (records.jobs, records.groups, records.tasks, records.nodes, [records.progress])
    return {
        kind: {record.key: record.model_dump(mode="json") for record in table}
        for kind, table in zip(("job", "group", "task", "node", "progress"), tables, strict=True)
    }


def _bridge(stored):
    with closing(NodeMemory(stored / "bridge" / "nodes.db")) as memory:
        return {"epoch": memory.epoch, "nodes": memory.nodes}


READERS = {"ledger": _ledger, "agent": _agent, "dispatcher": _dispatcher, "bridge": _bridge}
"""Each opens its files as the program does, and gives all that they hold as JSON."""


def write_afresh(stored, target):
    """Stores what the agent and the dispatcher read as they would today, and makes the other databases anew."""
    (target / "bridge").mkdir(parents=True)
    Ledger(target / "ledger.db").close()
    NodeMemory(target / "bridge" / "nodes.db").close()
    for task in Pool(stored / "agent" / "tasks").tasks.values():
        task.directory = target / task.directory.relative_to(stored)
        task.directory.mkdir(parents=True)
        task.save()
    (target / "dispatcher").mkdir()
    old = Records.read(stored / "dispatcher" / "records.db")
    with closing(Records(target / "dispatcher" / "records.db")) as new:
        for table in ("jobs", "groups", "tasks", "nodes"):
            for record in getattr(old, table):
                getattr(new, table).put(record)
        new.note_progress(**old.progress.model_dump())
        new.commit()
