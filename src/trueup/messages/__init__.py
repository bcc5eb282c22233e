"""The messages of trueup's contract, as pydantic models."""

from trueup.messages.codec import encode
from trueup.messages.events import (
    Ack,
    Approval,
    Enforce,
    Event,
    Footprint,
    Group,
    Heartbeat,
    Intent,
    Inventory,
    InventoryEntry,
    Job,
    Node,
    NoticeEvent,
    Pause,
    Policy,
    Reset,
    Scope,
    Start,
    Status,
    Sync,
    Tick,
)
from trueup.messages.fields import Resources
from trueup.messages.outputs import Cause, Command, Finding
from trueup.messages.settings import JobSettings
from trueup.messages.text import printable
from trueup.messages.witness import Copy, SeenTask, WitnessHeartbeat, WitnessInventory, WitnessStatus

__all__ = [
    "Ack",
    "Approval",
    "Cause",
    "Command",
    "Copy",
    "Enforce",
    "Event",
    "Finding",
    "Footprint",
    "Group",
    "Heartbeat",
    "Intent",
    "Inventory",
    "InventoryEntry",
    "Job",
    "JobSettings",
    "Node",
    "NoticeEvent",
    "Pause",
    "Policy",
    "Reset",
    "Resources",
    "Scope",
    "SeenTask",
    "Start",
    "Status",
    "Sync",
    "Tick",
    "WitnessHeartbeat",
    "WitnessInventory",
    "WitnessStatus",
    "encode",
    "printable",
]
