"""The notices that their senders have not cleared."""

import ast
from typing import NamedTuple, cast

from trueup.core.state.codec import decode_row
from trueup.core.state.shard import GivenFinding

NOTICE_PREFIX = GivenFinding.TAG + b"notice "


class Notice(NamedTuple):
    kind: str
    job: str | None
    task: str | None
    node: str | None


def read_notice(key: bytes, value: bytes) -> Notice:
    """From a row whose key has that prefix. `reports.apply_notice` gives it its name."""
    _, kind, names = cast(GivenFinding, decode_row(key, value)).about.split(" ", 2)
    job, task, _, node, _ = ast.literal_eval(names)
    return Notice(kind, job, task, node)
