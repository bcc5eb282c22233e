"""Node faults from a recorded trace, in the form of InfiniteHBD-Trace."""

from itertools import pairwise
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from trueup.errors import TrueupError
from trueup.files import read_values
from trueup.messages.codec import describe
from trueup.messages.fields import Name
from trueup.simulator.config import SECOND

FAULTS_IN_A_RUN = 40

_DAY = 86_400 * SECOND
# Past every timeout of a node. Longer lulls are cut to this, which keeps the order and overlap of the faults.
_LONGEST_LULL = 45 * SECOND
_NETWORK_WORDS = frozenset({"nic", "cable", "network", "switch"})


class NodeFault(NamedTuple):
    start: int
    end: int
    node: str
    kind: str


class _Entry(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    node_id: Name
    event_time: float = Field(ge=0, le=1e6, description="In days.")
    event_type: Literal["fault_start", "fault_end"]
    fault_type: dict[str, Any] | str | None = None

    @field_validator("event_type", mode="before")
    @classmethod
    def _any_case(cls, given: Any) -> Any:
        return given.strip().lower() if isinstance(given, str) else given

    @property
    def kind(self) -> str:
        about = self.fault_type
        text = f"{about.get('Level')} {about.get('Class')}" if isinstance(about, dict) else about or ""
        words = text.lower().split()
        if _NETWORK_WORDS.intersection(words):
            return "node_cut_off"
        return "node_freezes" if "software" in words else "node_dies"


def read_trace(source: str) -> list[NodeFault]:
    """The faults, by their start. One that never ends lasts until the end of the trace."""
    entries = []
    for value in read_values(source):
        if value.fields is None:
            raise TrueupError(f"{source}:{value.number}: {value.error}")
        try:
            entries.append(_Entry.model_validate(value.fields))
        except ValidationError as error:
            raise TrueupError(f"{source}:{value.number}: {describe(error)}") from None
    entries.sort(key=lambda entry: entry.event_time)

    faults: list[NodeFault] = []
    unended: dict[tuple[str, str], list[int]] = {}
    for entry in entries:
        time, waiting = round(entry.event_time * _DAY), unended.setdefault((entry.node_id, entry.kind), [])
        if entry.event_type == "fault_start":
            waiting.append(len(faults))
            faults.append(NodeFault(time, round(entries[-1].event_time * _DAY), entry.node_id, entry.kind))
        elif waiting:
            index = waiting.pop(0)
            faults[index] = faults[index]._replace(end=time)
    if not faults:
        raise TrueupError(f"{source} has no fault_start in it")
    return faults


def stretch(trace: list[NodeFault], seed: int) -> list[NodeFault]:
    """One run's faults, timed from its beginning. Successive seeds take successive stretches, and then start over."""
    starts = range(0, len(trace), FAULTS_IN_A_RUN)
    first = starts[seed % len(starts)]
    faults = trace[first : first + FAULTS_IN_A_RUN]
    times = sorted({time for fault in faults for time in (fault.start, fault.end)})
    shortened = {times[0]: _LONGEST_LULL}
    for earlier, later in pairwise(times):
        shortened[later] = shortened[earlier] + min(later - earlier, _LONGEST_LULL)
    return [fault._replace(start=shortened[fault.start], end=shortened[fault.end]) for fault in faults]
