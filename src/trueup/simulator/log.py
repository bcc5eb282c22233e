"""A run as an export, which `trueup replay`, `audit` and `explain` read."""

from trueup.audit.evidence import Raw, Recorded
from trueup.audit.export import write_export
from trueup.kafka import headers
from trueup.log.reading import signature_headers
from trueup.messages import Command, encode
from trueup.messages.internal import ORIGIN_HEADER, OwnerEvent
from trueup.messages.times import to_millis
from trueup.simulator.journal import Entry, Garbled
from trueup.simulator.run import Simulation

_SIGNED = signature_headers("simulator")


def write_log(simulation: Simulation, target: str) -> None:
    layout = simulation.journal.layout
    logs: dict[str, list[Raw]] = {}
    positions = {}
    for owner in simulation.owners:
        owner.finish_record()
    for owner in simulation.owners:
        partition = owner.partition
        name = f"{partition.topic}-{partition.number}"
        logs[name] = [_raw(offset, record) for offset, record in enumerate(partition.records)]
        positions[name] = owner.position
        for output in owner.outputs:
            topic = "actions" if isinstance(output, Command) else "findings"
            number = layout.partition_of(output.key) if partition.topic == "cluster" else partition.number
            log = logs.setdefault(f"{topic}-{number}", [])
            stage = [(headers.STAGE, name.encode())]
            log.append(Raw(len(log), to_millis(output.time), output.key.encode(), encode(output), stage))
    write_export(Recorded(layout.partitions, logs, positions), target)


def _raw(offset: int, record: Entry) -> Raw:
    _, time, event, origin = record
    if isinstance(event, Garbled):
        return Raw(offset, time, event.key.encode(), event.value)
    own = _SIGNED if origin or isinstance(event, OwnerEvent) else []
    forwarded = [(ORIGIN_HEADER, origin.to_header())] if origin else []
    return Raw(offset, time, event.key.encode(), encode(event), forwarded + own)
