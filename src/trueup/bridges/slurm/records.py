"""Slurm's jobs and nodes, with the names that its JSON gives their fields."""

import re
from functools import lru_cache
from typing import Annotated, Any, Literal

from ClusterShell.NodeSet import RESOLVER_NOGROUP, NodeSet, NodeSetException
from pydantic import BeforeValidator, Field, StringConstraints, model_validator

from trueup.bridges.sdk import Identifier, NodeState, SystemRecord, clipped

Phase = Literal["queued", "starting", "running", "completing", "ended"]

# Each state's short name and phase. Slurm prints the first that a job has, and they are in that order.
# A job that is `queued` should have no process, and has no outcome yet.
STATES: dict[str, tuple[str, Phase]] = {
    "COMPLETING": ("CG", "completing"),
    "STAGE_OUT": ("SO", "queued"),
    "CONFIGURING": ("CF", "starting"),
    "EXPEDITING": ("", "queued"),
    "RESIZING": ("RS", "running"),
    "REQUEUED": ("RQ", "queued"),
    "REQUEUE_FED": ("RF", "queued"),
    "REQUEUE_HOLD": ("RH", "queued"),
    "SPECIAL_EXIT": ("SE", "queued"),
    "STOPPED": ("ST", "running"),
    "REVOKED": ("RV", "queued"),
    "RESV_DEL_HOLD": ("RD", "queued"),
    "SIGNALING": ("SI", "running"),
    "PENDING": ("PD", "queued"),
    "RUNNING": ("R", "running"),
    "SUSPENDED": ("S", "running"),
    "COMPLETED": ("CD", "ended"),
    "CANCELLED": ("CA", "ended"),
    "FAILED": ("F", "ended"),
    "TIMEOUT": ("TO", "ended"),
    "NODE_FAIL": ("NF", "ended"),
    "PREEMPTED": ("PR", "ended"),
    "BOOT_FAIL": ("BF", "ended"),
    "DEADLINE": ("DL", "ended"),
    "OUT_OF_MEMORY": ("OOM", "ended"),
}
# Plain `squeue` has room for two letters.
_SHORT = {short: name for name, (short, _) in STATES.items() if short} | {"OO": "OUT_OF_MEMORY"}

JOB_ID = r"[0-9]{1,10}(?:_[0-9]{1,10}|\+[0-9]{1,4}|_(?:\[[0-9,:%.-]*\]?)?)?"
"""`7`; an array's `7_2` or `7_[3-9]`, which may be cut off; or `7+1`, a part of a heterogeneous job."""
HOST_LIST = r"[A-Za-z0-9_][A-Za-z0-9_.,\[\]-]*"
FAR_OFF = 2**32 - 1
"""The end of a job that has no time limit."""

MAX_NODES = 20_000
"""As many as a footprint holds."""
# What sinfo puts after a state.
_MARKS = {"*": "NOT_RESPONDING", "~": "POWERED_DOWN", "%": "POWERING_DOWN", "#": "POWERING_UP", "$": "MAINT"}
_ASLEEP = {"POWERED_DOWN", "POWERING_DOWN", "POWERING_UP", "REBOOT_ISSUED", "FUTURE", "FUTR"}
_SILENT = ("NOT_RESPONDING", "NO_RESPOND")
# A controller that has just started has a node as UNKNOWN until it registers.
_OUT_OF_SERVICE = ("UNK", "DRAIN", "DRNG", "FAIL", "MAINT", "INVAL", "REBOOT")


@lru_cache(maxsize=1024)
def full_state(text: str) -> str | None:
    """The state that a short name stands for, or one that a narrow column has cut off."""
    if text in STATES or text in _SHORT:
        return _SHORT.get(text, text)
    fitting = [name for name in STATES if len(text) > 3 and name.startswith(text)]
    return fitting[0] if len({STATES[name][1] for name in fitting}) == 1 else None


@lru_cache(maxsize=4096)
def expand(hosts: str) -> tuple[str, ...]:
    """The names in a list such as `gpu[01-04,07]`."""
    try:
        if not re.fullmatch(HOST_LIST, hosts):
            raise NodeSetException
        nodes = NodeSet(hosts, resolver=RESOLVER_NOGROUP)
    except NodeSetException:
        raise ValueError(
            f"{clipped(hosts, 60)!r} is not a whole list of nodes; is its column too narrow?"
        ) from None
    if len(nodes) > MAX_NODES:
        raise ValueError(f"{clipped(hosts, 60)!r} names more than {MAX_NODES:,} nodes")
    return tuple(nodes)


def millis(seconds: int | None) -> int | None:
    return 1000 * seconds if seconds else None


def _hosts(given: Any) -> Any:
    return (expand(given) if given else ()) if isinstance(given, str) else given


def _number(given: Any) -> Any:
    """From 23.02, a number that may be unset is an object."""
    if isinstance(given, dict):
        given = FAR_OFF if given.get("infinite") else given.get("number") if given.get("set") else None
    # The end of a waiting job with no limit is over a century away.
    return min(given, FAR_OFF) if isinstance(given, int) else given


def _job_state(given: Any) -> Any:
    """From 23.11, it is a list of the state and its flags."""
    if isinstance(given, list) and given:
        return next((name for name in STATES if name in given), given[0])
    return (full_state(given) or given) if isinstance(given, str) else given


def _node_flags(given: Any) -> Any:
    if not isinstance(given, str):
        return given
    return [*re.findall(r"[A-Z_]+", given.upper()), *(_MARKS[mark] for mark in _MARKS if mark in given)]


_Number = Annotated[Annotated[int, Field(ge=0, le=FAR_OFF)] | None, BeforeValidator(_number)]
_Hosts = Annotated[tuple[Identifier, ...], BeforeValidator(_hosts)]
_Id = Annotated[str, StringConstraints(pattern=f"^{JOB_ID}$", max_length=200)]


class Job(SystemRecord):
    """Times are Unix seconds, and 0 where there is none."""

    job_id: _Id
    """The id that its nodes know, unless a table gave only `shown_id`."""
    shown_id: _Id | None = None
    job_state: Annotated[str, StringConstraints(pattern="^[A-Z_]{1,40}$"), BeforeValidator(_job_state)]
    state_reason: str = ""
    array_job_id: _Number = None
    array_task_id: _Number = None
    het_job_id: _Number = None
    het_job_offset: _Number = None
    restart_cnt: _Number = None
    requeue: bool = False
    nodes: _Hosts = ()
    batch_flag: bool | None = None
    batch_host: str = ""
    submit_time: _Number = None
    start_time: _Number = None
    end_time: _Number = None

    @property
    def phase(self) -> Phase | None:
        """None for a state that is newer than this program."""
        if self.job_state == "RUNNING" and self.state_reason == "Prolog":
            return "starting"
        return STATES[self.job_state][1] if self.job_state in STATES else None

    @property
    def may_tell_of_next_run(self) -> bool:
        """Once a COMPLETING job is requeued, its start and end are guesses at those of its next run."""
        return self.phase == "completing" and (bool(self.restart_cnt) or self.end_time == FAR_OFF)

    @property
    def task(self) -> str:
        """An id can be used again, so the time of submission is part of the name. A requeue submits it anew."""
        return f"{self.job_id}@{self.submit_time}" if self.submit_time else self.job_id

    @property
    def handle(self) -> str:
        """What Slurm's commands take. An array's last element has the array's own id, which would mean all of it."""
        if self.array_job_id and self.array_task_id is not None:
            return f"{self.array_job_id}_{self.array_task_id}"
        return self.shown_id if self.shown_id and "_" in self.shown_id else self.job_id

    @property
    def script_node(self) -> str | None:
        """The one node where it must have a process. An allocation, or a later part of a job, need have none."""
        later_part = self.het_job_offset or re.search(r"\+[1-9]", self.shown_id or "")
        if self.phase != "running" or not self.batch_flag or later_part:
            return None
        return self.batch_host if self.batch_host in self.nodes else None


class Nodes(SystemRecord):
    """One node, or all those that sinfo has put on one line."""

    name: Annotated[_Hosts, Field(min_length=1)]
    state: Annotated[frozenset[str], BeforeValidator(_node_flags), Field(min_length=1)]
    reason_changed_at: _Number = None

    @model_validator(mode="before")
    @classmethod
    def _one_shape(cls, given: Any) -> Any:
        """22.05 gives the flags apart, and later versions of sinfo give groups of nodes."""
        match given:
            case {"node": {"state": state}, "nodes": {"nodes": names}, "reason": {"time": time}}:
                return {"name": names, "state": state, "reason_changed_at": time}
            case {"state": str(state), "state_flags": list(flags)}:
                return given | {"state": [state.upper(), *flags]}
        return given

    @property
    def silent(self) -> bool:
        return not self.state.isdisjoint((*_SILENT, "UNKNOWN", "UNK"))

    @property
    def standing(self) -> NodeState:
        """A node that is off to save power has not failed."""
        if "DOWN" in self.state and "REBOOT_ISSUED" not in self.state:
            return "down"
        if self.state & _ASLEEP:
            return "draining"
        if not self.state.isdisjoint(_SILENT):
            return "unknown"
        return "draining" if any(flag.startswith(_OUT_OF_SERVICE) for flag in self.state) else "up"
