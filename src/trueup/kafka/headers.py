"""The record headers that the worker writes. Every value is UTF-8 text."""

STAGE = "trueup-stage"
"""On a command, finding or dead letter: the stage and partition that wrote it, as in `events-3`."""

SIGNATURE = "trueup-signature"
"""On the records that workers write to the input topics for each other: which deployment wrote it."""

CONTROLS = "trueup-controls"
"""On a command: the offset in the cluster topic up to which its stage knew of every pause when it decided."""

FORMAT = "trueup-format"
"""On every changelog record: the version of the stored format."""

# On a dead letter, after the headers that the record came with.
TOPIC = "trueup-topic"
PARTITION = "trueup-partition"
OFFSET = "trueup-offset"
CAUSE = "trueup-cause"
TRUNCATED = "trueup-truncated"
"""Only if the record was too large for the dead-letter topic: its size in bytes."""
