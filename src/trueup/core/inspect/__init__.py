"""What the core knows and what it waits for, for everything that shows it to people. It changes nothing.

Nothing here restates a rule. A view holds what the last review left in a row, and an outlook comes from reviewing
a copy of that row again. Times are log time: `ShardSummary.broker_time` converts them for showing.
"""

from trueup.core.inspect.applied import settings_of_hold, settings_of_try
from trueup.core.inspect.controls import CONTROLS_KEY, ControlsView, Mode, Setting, read_controls
from trueup.core.inspect.drift import DRIFTS, Drift, drift_of, tally_of
from trueup.core.inspect.dry_run import Outlook, SyncWait, outlooks
from trueup.core.inspect.notices import NOTICE_PREFIX, Notice, read_notice
from trueup.core.inspect.previewing import Released, preview
from trueup.core.inspect.selecting import Selection, WatchedTable
from trueup.core.inspect.signers import RELAY_KEY, keys_row, read_keys, read_relay
from trueup.core.inspect.summary import PROGRESS_KEY, SUMMARY_KEYS, ShardSummary
from trueup.core.inspect.viewing import is_job_key, job_key, node_keys, read_node_state, read_view
from trueup.core.inspect.views import (
    CommandView,
    Doubt,
    JobView,
    NodeView,
    PlacementView,
    SightingView,
    SlotView,
    TaskView,
    View,
    WitnessView,
)
from trueup.core.inspect.withheld import WATCHING_HOLDS, hold_if_enforcing
from trueup.core.state.footprints import Resources
from trueup.core.state.node_keys import Key, NodeKeys
from trueup.messages.controls import PauseRule

__all__ = [
    "CONTROLS_KEY",
    "DRIFTS",
    "NOTICE_PREFIX",
    "PROGRESS_KEY",
    "RELAY_KEY",
    "SUMMARY_KEYS",
    "WATCHING_HOLDS",
    "CommandView",
    "ControlsView",
    "Doubt",
    "Drift",
    "JobView",
    "Key",
    "Mode",
    "NodeKeys",
    "NodeView",
    "Notice",
    "Outlook",
    "PauseRule",
    "PlacementView",
    "Released",
    "Resources",
    "Selection",
    "Setting",
    "ShardSummary",
    "SightingView",
    "SlotView",
    "SyncWait",
    "TaskView",
    "View",
    "WatchedTable",
    "WitnessView",
    "drift_of",
    "hold_if_enforcing",
    "is_job_key",
    "job_key",
    "keys_row",
    "node_keys",
    "outlooks",
    "preview",
    "read_controls",
    "read_keys",
    "read_node_state",
    "read_notice",
    "read_relay",
    "read_view",
    "settings_of_hold",
    "settings_of_try",
    "tally_of",
]
