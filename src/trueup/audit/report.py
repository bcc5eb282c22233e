"""An audit's and a what-if's results, as JSON and as words. The words may quote users: escape them when shown."""

from dataclasses import asdict
from typing import Any

import orjson

from trueup.audit.changes import CAVEAT, CHANGES, CommandChange, Tally
from trueup.audit.check import Audit
from trueup.audit.explain.wording import task_name
from trueup.audit.matching import RESULTS, Difference
from trueup.audit.scope import exact_stamp, stamp
from trueup.messages import encode
from trueup.messages.text import clipped
from trueup.messages.times import format_duration

TextTable = list[tuple[str | int, ...]]
"""Its first row is the headings."""

_NAMING = ("action", "kind", "type", "job", "task", "node")


def summary_json(audit: Audit) -> dict[str, Any]:
    counts, covered = audit.matcher.counts, audit.coverage
    return {
        "type": "summary",
        "verdict": audit.verdict,
        **counts["command"],
        "findings": dict(counts["finding"]),
        "forwards": dict(counts["forward"]),
        "records": audit.records,
        "from": exact_stamp(covered.start),
        "to": exact_stamp(covered.end),
        "gaps": covered.gaps,
        "notes": covered.notes,
    }


def difference_json(difference: Difference) -> dict[str, Any]:
    bodies = {side: orjson.loads(body)["record"] for side, body in _sides(difference) if body}
    return {"type": "difference", **difference._asdict(), "time": exact_stamp(difference.time), **bodies}


def change_json(change: CommandChange) -> dict[str, Any]:
    command = orjson.loads(encode(change.command))
    return {"type": "change", "change": change.change, "shift": change.shift / 1000, "command": command}


def what_if_json(tallies: list[Tally]) -> dict[str, Any]:
    totals = {name: sum(getattr(each, name) for each in tallies) for name in ("unchanged", *CHANGES)}
    return {"type": "what_if", **totals, "by_reason": [asdict(each) for each in tallies], "caveat": CAVEAT}


def verdict(audit: Audit) -> tuple[str, str]:
    """A word and a sentence."""
    if audit.verdict == "clean":
        return (
            "Clean",
            "all that was published follows from the log, and all that follows from it was published.",
        )
    if audit.verdict == "incomplete":
        return "Incomplete", "no difference was found, but part of the span could not be checked."
    total = sum(counts.total() - counts["matched"] for counts in audit.matcher.counts.values())
    return "Not clean", f"{total:,} difference{'s' * (total != 1)} between the log and what was published."


def span(audit: Audit) -> str:
    start, end, *_ = audit.coverage
    if start is None or end is None:
        return "No span is covered."
    jobs = "" if audit.scope.job is None else f", for the jobs {audit.scope.job}"
    return f"Covered {stamp(start)} to {stamp(end)}{jobs}, by replaying {audit.records:,} records."


def counts_table(audit: Audit) -> TextTable:
    rows: TextTable = [
        (f"{kind}s", *(counts[result] for result in RESULTS)) for kind, counts in audit.matcher.counts.items()
    ]
    return [("", *RESULTS), *rows]


def what_if_table(tallies: list[Tally]) -> TextTable:
    rows: TextTable = [("action", "reason", "unchanged", *CHANGES, "real tries", "its tries")]
    return rows + [tuple(asdict(each).values()) for each in tallies]


def place(difference: Difference) -> str:
    return f"{difference.topic} partition {difference.partition} offset {difference.offset}"


def subject(difference: Difference) -> str:
    record = orjson.loads(difference.expected or difference.published or b"")["record"]
    words = [
        clipped(str(record[name]), 80) for name in _NAMING if record.get(name) not in (None, difference.kind)
    ]
    if "id" in record:
        words.append(f"[{clipped(str(record['id']), 40)} try {clipped(str(record.get('try')), 10)}]")
    return " ".join(words) or f"unreadable: {clipped(str(record.get('unreadable', record)), 80)!r}"


def change_words(change: CommandChange) -> tuple[str, str]:
    """How it changed, and which command it is."""
    command = change.command
    names = [command.job, command.task and task_name(command.task, command.attempt)]
    names += [] if command.task else [command.node, None if command.slot is None else f"slot {command.slot}"]
    how = f"{format_duration(abs(change.shift))} {'later' if change.shift > 0 else 'earlier'}"
    which = f"{command.action} {' '.join(filter(None, names))} ({command.reason})"
    return f"moved {how}" if change.change == "moved" else change.change, which


def _sides(difference: Difference) -> tuple[tuple[str, bytes | None], ...]:
    return ("expected", difference.expected), ("published", difference.published)
