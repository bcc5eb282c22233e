"""The versions of the rules. Each difference between two of them is one named gate in `Rules`."""

from dataclasses import dataclass, field, fields
from functools import cache
from typing import Any

from trueup.errors import TrueupError

NEWEST_RULES = 2


def _since(version: int) -> Any:
    return field(metadata={"since": version})


@dataclass(frozen=True)
class Rules:
    version: int

    # Reading records.
    signed_forwards: bool = _since(2)
    """A record that claims to be a forward, and that no worker of this deployment signed, is a dead letter."""
    strict_policies: bool = _since(2)
    """A policy with no known name is refused, and any other unknown name gives a finding."""
    unreadable_definitions: bool = _since(2)
    """An unreadable job or group holds the commands that rest on it."""
    notices: bool = _since(2)
    """A `notice` event gives a finding."""
    resets: bool = _since(2)
    """A `reset` event forgets a wild epoch, or takes up a job that was set aside."""

    timed_pauses: bool = _since(2)
    """A pause may begin later, and may end by itself."""
    levels: bool = _since(2)
    """An `enforce` event sets the level of some jobs, and a policy says who sent it and why."""
    approvals: bool = _since(2)
    """An `approval` event lets held commands go, or rejects them."""

    # Time and order.
    steady_clock: bool = _since(2)
    """Order in a partition outranks the broker's clock, and timers go on after it steps back."""
    log_gaps: bool = _since(2)
    """After a long gap in a worker's log, what rests on time waits: the broker's clock may have leapt."""
    guarded_epochs: bool = _since(2)
    """Kills wait while epochs are in doubt, and a definition from an old epoch is ignored."""
    counted_stale: bool = _since(2)
    """Records that are dropped as stale are counted."""

    # Attempts.
    retries_are_reuse: bool = _since(2)
    """Work that is run again under the same attempt is a reused id, and no zombie."""
    records_move: bool = _since(2)
    """The node that a record has left does not speak for the node that it has moved to."""
    outcome_conflicts: bool = _since(2)
    """A second, different outcome gives a finding."""
    replaced_alive: bool = _since(2)
    """A live attempt that a higher one replaces gives a finding, and follows `superseded`."""
    second_copies: bool = _since(2)
    """An attempt keeps the other nodes that report it alive, until they no longer do. That is only shown."""
    adopted_yields: bool = _since(2)
    """A task that is being adopted is surplus before any that has a record."""
    forget_exempt: bool = _since(2)
    """An exempt attempt is forgotten once it is over."""
    forget_slots: bool = _since(2)
    """The slots beyond a lowered count are forgotten."""

    # Nodes.
    early_inventories: bool = _since(2)
    """An inventory that came too early to prove a loss is asked for again."""
    agreeing_inventories: bool = _since(2)
    """An inventory that agrees with the rows rewrites none of them. That changes no command."""
    idle_nodes_leave: bool = _since(2)
    """A long-silent node with no tasks goes down, even during mass silence."""
    node_findings: bool = _since(2)
    """`fenced_node_alive` and `node_unheard` are given."""
    node_keys: bool = _since(2)
    """Nodes can have keys, and what a node has signed counts only for work on that node."""

    witnesses: bool = _since(2)
    """A witness's events, a record's `footprint` and a sync's `scope` are read."""

    # Commands.
    new_reason_new_command: bool = _since(2)
    """A kill, or any command that has failed, begins anew when its reason changes."""
    resend_after_pause: bool = _since(2)
    """A command that an operator's hold interrupted is sent again as soon as that is lifted."""
    narrow_reviews: bool = _since(2)
    """A change of policy reviews only the rows that the changed settings bear on."""
    policy_in_slices: bool = _since(2)
    """A change of policy reaches the tasks a slice at a time, and later events do not wait for that."""
    disruption_budget: bool = _since(2)
    """`max_disruptions_per_minute` applies."""


@cache
def rules_of(version: int) -> Rules:
    if not 1 <= version <= NEWEST_RULES:
        raise TrueupError(f"this trueup has versions 1 to {NEWEST_RULES} of the rules, and not {version}")
    return Rules(version, *(version >= gate.metadata["since"] for gate in fields(Rules)[1:]))


NEWEST = rules_of(NEWEST_RULES)
