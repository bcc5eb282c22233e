"""The policy that the simulated cluster runs under, and the bounds that its parts keep. Times are milliseconds."""

SECOND = 1000
BEGINNING = 1_767_225_600 * SECOND

# Shorter than the defaults, so that a run of a few minutes passes every timeout several times.
GRACE = 15 * SECOND
HEARTBEAT_TIMEOUT = 15 * SECOND
LOST_AFTER = 20 * SECOND
START_TIMEOUT = 40 * SECOND
TASK_RETENTION = 150 * SECOND
POLICY = {
    "grace": GRACE / SECOND,
    "heartbeat_timeout": HEARTBEAT_TIMEOUT / SECOND,
    "lost_after": LOST_AFTER / SECOND,
    "start_timeout": START_TIMEOUT / SECOND,
    "inventory_every": 45,
    "retry": 10,
    "max_retry": 30,
    "max_tries": 4,
    "start_over": 40,
    "exit_grace": 5,
    "force_after": 20,
    "backoff": 2,
    "max_backoff": 20,
    "max_attempts": 1000,
    "job_retention": 45,
    "task_retention": TASK_RETENTION / SECOND,
    # This brake waits for an operator, and the simulated cluster has to recover by itself.
    "mass_unknown": 1000,
}

PULSE = 5 * SECOND
"""Between two heartbeats, syncs or ticks."""
MAX_DELAY = 10 * SECOND
"""The longest that a message is in flight. trueup's promises need it to be below `grace`."""
MAX_SKEW = 60 * SECOND
BEHIND_AFTER = 2 * SECOND
"""A shard is behind when the record in hand has waited for this long."""
CLUSTER_BEHIND_AFTER = 4 * SECOND
"""Or when a record of the cluster topic has."""

FAULTS_LAST = 240 * SECOND
SETTLES_WITHIN = 300 * SECOND
QUIET_FOR = 75 * SECOND
"""Longer than `max_retry` and `start_over` together, so no open command can hide in it."""
