"""Every use that these tests make of trueup's private modules, so that a rename changes only this file."""

from trueup.audit.export import open_export
from trueup.cli.main import main
from trueup.core import ClusterStage, JobStage, MemoryStore, Record, Table, reindex
from trueup.log.reading import read_record
from trueup.messages import encode

__all__ = ["main"]


def replay_arguments(rules):
    """The start of a `trueup replay` under one version of the rules."""
    return ["replay"]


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
