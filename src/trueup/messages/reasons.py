"""Every reason for a command, kind of finding and hold. All other lists of them are derived from these."""

from typing import Literal, NamedTuple

Reason = Literal[
    "zombie", "not_wanted", "job_stopped", "not_assigned", "unknown_task", "start_timeout", "lost", "exited",
    "on_hold", "gave_up", "unseen", "inventory", "predecessor_ended", "draining", "missing", "surplus", "group",
    "not_in_group", "unused", "deadline",
]  # fmt: skip
FindingKind = Literal[
    "unknown_task", "unexpected_state", "unattributed", "reused_id", "duplicate", "node_unknown", "node_down",
    "gave_up", "stuck", "refused", "held", "stale_epoch", "fenced_node_alive", "outcome_conflict",
    "replaced_alive", "node_unheard", "unknown_setting", "clock_stepped", "set_aside",
    "not_its_work", "key_refused",
    "orphan", "orphan_ended", "ghost", "witness_silent", "witness_blind",
]  # fmt: skip
Hold = Literal[
    "shadow", "pause", "protect", "kill_budget", "mass_unknown", "mass_silence", "not_fenced", "no_sync",
    "catching_up", "disruption_budget", "stale_epoch", "unreadable_definition",
    "nodes_unread", "log_gap", "new_policy",
    "out_of_scope", "level", "approval", "rejected",
]  # fmt: skip
Level = Literal["shadow", "probe", "repair", "stop", "replace", "all"]

LEVELS: dict[Level, str] = {
    "shadow": "only reports, and sends nothing",
    "probe": "asks where tasks are, and what nodes run",
    "repair": "corrects the records of work that is not running, and starts what is missing",
    "stop": "kills what the scheduler has stopped, or has already ended",
    "replace": "gives up on work that is lost, stuck, overdue or on a draining node",
    "all": "kills or adopts on a confirmed doubt, and deletes unused jobs",
}
"""From the lowest. Each does this, besides what those below it do."""


class ReasonInfo(NamedTuple):
    wording: str
    settings: tuple[str, ...] = ()
    """Those that its rule reads."""
    doubt: bool = False
    """A late record could explain it, so a sync must confirm it."""
    budgeted: bool = False
    """Its kills count against `max_kills_per_minute`."""
    needs_definition: bool = True
    """It rests on the job's definition, and is held while that is unreadable."""
    enabled_by: str | None = None
    """A reason added after the first release needs a setting that is off by default: old receivers skip it."""
    level: Level = "all"
    """The lowest at which its commands are sent."""


_CONFIRMED = (
    "It waits for a sync at least `grace` after it noticed, in case the scheduler's record is only late."
)
_REFILL = ("backoff", "max_backoff", "max_attempts", "at_most_one")

REASONS: dict[Reason, ReasonInfo] = {
    "zombie": ReasonInfo(
        "A task that is reported alive `grace` or more after it ended is killed.",
        ("grace",),
        needs_definition=False,
        level="stop",
    ),
    "not_wanted": ReasonInfo(
        "A live task is killed when the scheduler has it stopping or on hold, or has had it finished for `exit_grace`.",
        ("exit_grace", "superseded"),
        needs_definition=False,
        level="stop",
    ),
    "job_stopped": ReasonInfo(
        "When a job is stopped, its live tasks are killed and its other records are cancelled.",
        level="stop",
    ),
    "not_assigned": ReasonInfo(
        f"trueup kills a live task that the scheduler still has queued. {_CONFIRMED}",
        ("grace",),
        doubt=True,
        budgeted=True,
        needs_definition=False,
    ),
    "unknown_task": ReasonInfo(
        "trueup kills a live task that the scheduler has no record of, unless `unknown` is adopt and the job is "
        f"short of its count: then it has the scheduler adopt it. {_CONFIRMED}",
        ("grace", "unknown", "mass_unknown", "mass_unknown_share"),
        doubt=True,
        budgeted=True,
    ),
    "start_timeout": ReasonInfo(
        "A task that is still reported pending after `start_timeout` is killed.",
        ("start_timeout",),
        level="replace",
    ),
    "lost": ReasonInfo(
        "A task is lost when its node is down, or has looked for it and not found it. Its record is then closed; or "
        "its work is run again, if it had not started, its job keeps a count, or `rerun` is set.",
        ("grace", "heartbeat_timeout", "lost_after", "rerun", *_REFILL),
        level="replace",
    ),
    "exited": ReasonInfo(
        "A task has ended and the scheduler's record does not say so. The record is closed; or unfinished work is "
        "run again, if it had not started, its job keeps a count, or `rerun` is set.",
        ("grace", "rerun", *_REFILL),
        level="repair",
    ),
    "on_hold": ReasonInfo(
        f"trueup takes back a task that was put on hold before it came alive. {_CONFIRMED}",
        ("grace",),
        doubt=True,
        level="repair",
    ),
    "gave_up": ReasonInfo(
        "Work that has had `max_attempts` attempts is cancelled, not run again.",
        ("grace", "max_attempts"),
        doubt=True,
        level="repair",
    ),
    "unseen": ReasonInfo(
        "When a task that should have started is not reported running for `grace`, trueup asks.",
        ("grace",),
        needs_definition=False,
        level="probe",
    ),
    "inventory": ReasonInfo(
        "A node is asked what it runs when it is new, when it comes back, every `inventory_every`, and `grace` "
        "after an inventory that came too early to prove a loss.",
        ("inventory_every",),
        needs_definition=False,
        level="probe",
    ),
    "predecessor_ended": ReasonInfo(
        "A task that waits for another is let go once that one is over.",
        ("grace", "at_most_one"),
        level="repair",
    ),
    "draining": ReasonInfo(
        "In a job with a count, a task on a draining node is run again elsewhere.",
        _REFILL,
        level="replace",
    ),
    "missing": ReasonInfo(
        "A job with fewer tasks than its count gets one for each empty slot, at the next sync.",
        _REFILL,
        level="repair",
    ),
    "surplus": ReasonInfo(
        "trueup removes the tasks that a job has beyond its count and surge, first those that are not running, "
        "and those that have been replaced. "
        f"It also removes a task's second copy, on proof of which the scheduler owns. {_CONFIRMED}",
        ("grace", "at_most_one"),
        doubt=True,
        budgeted=True,
    ),
    "group": ReasonInfo(
        "Every node that is up and matches a group gets one task of the group's job, at the next sync.",
        level="repair",
    ),
    "not_in_group": ReasonInfo(
        f"trueup removes a task whose group no longer wants it on its node. {_CONFIRMED}",
        ("grace",),
        doubt=True,
        budgeted=True,
    ),
    "unused": ReasonInfo(
        "A job is deleted when, for `job_retention`, it has had no change, no task and no group.",
        ("job_retention",),
    ),
    "deadline": ReasonInfo(
        "A wanted task that has been running for `max_runtime` is killed.",
        ("max_runtime",),
        budgeted=True,
        enabled_by="max_runtime",
        level="replace",
    ),
}

FINDINGS: dict[FindingKind, str] = {
    "unknown_task": "a live task has no record",
    "unexpected_state": "a want or state is not recognised, or a record is unreadable",
    "unattributed": "a status names no job",
    "reused_id": "an attempt that was over is wanted again; have the scheduler raise `attempt` at each retry",
    "duplicate": "a task runs twice, or on a node that its record does not name",
    "node_unknown": "a node has fallen silent",
    "node_down": "a node is down",
    "gave_up": "a batch slot has failed `max_attempts` times",
    "stuck": "a command's tries have changed nothing",
    "refused": "a receiver has refused a command",
    "held": "a command is withheld",
    "stale_epoch": "records are ignored because a higher epoch has been seen; stop the second scheduler or, if that "
    "epoch was a mistake, run `trueup reset --epoch` and have the scheduler send everything again",
    "fenced_node_alive": "a node that was declared gone still speaks; turn it off, or declare it up",
    "outcome_conflict": "an attempt has been given two outcomes, and the first stands; check which is true",
    "replaced_alive": "an attempt is alive although a higher one has replaced it; check the scheduler's timeouts",
    "node_unheard": "records name a node that has never spoken; start its executor or, if it is off, fence it",
    "unknown_setting": "a policy has a name that is no setting; correct it or remove it",
    "clock_stepped": "the broker's clock has stepped back; timers go on, but check the brokers' clocks",
    "not_its_work": "a node has signed something that is not its to say, and that is ignored; check that the "
    "scheduler's records name their nodes and, if they do, revoke the node's key",
    "key_refused": "a node has too many keys to be given another; revoke those that it no longer uses",
    "orphan": "a witness sees work that the scheduler does not want",
    "orphan_ended": "an orphan or an extra copy is no longer seen",
    "ghost": "the scheduler has a task running of which no witness sees anything",
    "witness_silent": "a node's witness has fallen silent; start it again",
    "witness_blind": "a witness's word cannot be used",
    "set_aside": "the rules failed on a job, which now gets no commands; report it, and run `trueup reset --job`",
}

HOLDS: dict[Hold, str] = {
    "shadow": "shadow mode is on, in which trueup only reports; `trueup enforce`, or a policy without it, lets the "
    "command go",
    "level": "the job's level does not include this reason; `trueup enforce` with a higher one lets the command go",
    "approval": "the policy has commands of this reason wait for a person; `trueup approve` lets it go",
    "rejected": "a person has rejected the command; it stays held while it is called for, unless it is approved",
    "pause": "an operator has paused trueup; lifting the pause lets the command go",
    "protect": "the job is protected from every kill; a policy without `protect` lets the kill go",
    "kill_budget": "`max_kills_per_minute` is used up; the kill goes when its turn comes",
    "mass_unknown": "so many tasks are unknown that the scheduler's records are the likelier fault; "
    "the kill goes once fewer are, or `mass_unknown` is raised",
    "mass_silence": "so many nodes are silent that the feed is the likelier fault, so none is taken to be down",
    "nodes_unread": "the nodes topic has a backlog or cannot be read, so no node with a key is taken to be silent",
    "not_fenced": "its node is down but not proved off, and `at_most_one` forbids a second copy; "
    "a node event saying gone frees the work",
    "out_of_scope": "the task may not be this scheduler's; check the witness's node name and prefix",
    "no_sync": "the scheduler has stopped sending syncs",
    "catching_up": "the worker is behind; what is still called for goes once it has read what the log held",
    "disruption_budget": "the job's `max_disruptions_per_minute` is used up; the command goes when its turn comes",
    "stale_epoch": "it is not clear which epoch is the scheduler's; the command goes once one alone sends syncs, "
    "and the record is of that epoch",
    "log_gap": "nothing was logged for a while, through an outage or a leap of the broker's clock; "
    "the command goes once late records have had time to come",
    "new_policy": "`at_most_one` has changed; the command goes once the partition has looked at all its tasks again",
    "unreadable_definition": "the latest definition of the job or its group is unreadable; a good one lets it go",
}
