"""The public kit for bridges: what turns a system's records into events. `sdk.live` has what reaches the system."""

from trueup.bridges.sdk.bridge import Bridge
from trueup.bridges.sdk.events import read_event
from trueup.bridges.sdk.records import Fields, Identifier, SystemRecord, Time, WholeNumber, list_under
from trueup.bridges.sdk.reports import Advice, Problem, Summary, counted
from trueup.bridges.sdk.translation import Translation, Update
from trueup.bridges.sdk.view import SchedulerView, Task
from trueup.errors import TrueupError
from trueup.messages.fields import Action, Interval, Labels, NodeState
from trueup.messages.limits import MAX_DURATION_SECONDS, MAX_INVENTORY_ENTRIES
from trueup.messages.text import clipped
from trueup.messages.times import format_duration, from_millis, parse_time, to_millis

__all__ = [
    "MAX_DURATION_SECONDS",
    "MAX_INVENTORY_ENTRIES",
    "Action",
    "Advice",
    "Bridge",
    "Fields",
    "Identifier",
    "Interval",
    "Labels",
    "NodeState",
    "Problem",
    "SchedulerView",
    "Summary",
    "SystemRecord",
    "Task",
    "Time",
    "Translation",
    "TrueupError",
    "Update",
    "WholeNumber",
    "clipped",
    "counted",
    "format_duration",
    "from_millis",
    "list_under",
    "parse_time",
    "read_event",
    "to_millis",
]
