"""A report in sentences and tables. They quote users, so escape them for wherever they are shown."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from trueup.audit.explain.wording import task_name
from trueup.audit.history.totals import Json
from trueup.audit.report import TextTable
from trueup.messages.text import clipped
from trueup.messages.times import format_duration

_KINDS = {
    "missing": "wanted but not there",
    "unwanted": "running though not wanted",
    "unknown": "running with no record",
    "exempt": "running with a record that cannot be trusted",
    "duplicate": "running on several nodes",
    "stranded": "on a node that was down and not fenced",
}
_OUTCOMES = {"ongoing": "still so", "wanted": "wanted and running", "over": "over"}
_RESOURCES = {
    "cpu": ("CPUs", "CPU-hours"),
    "memory_gib": ("memory", "GiB-hours of memory"),
    "gpu": ("GPUs", "GPU-hours"),
}


class Section(NamedTuple):
    name: str
    title: str
    sentences: list[str]
    tables: dict[str, TextTable]


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def listing(parts: list[str], last: str = "and") -> str:
    return f" {last} ".join(filter(None, (", ".join(parts[:-1]), *parts[-1:])))


def by_action(counts: Mapping[str, int]) -> str:
    """Such as `3 commands (2 kills and 1 requeue)`."""
    parts = [counted(count, action) for action, count in (+Counter(counts)).most_common()]
    return parts[0] if len(parts) == 1 else f"{counted(sum(counts.values()), 'command')} ({listing(parts)})"


def headline(report: Json, sent: str | None = None) -> str:
    """`sent` replaces the words for what trueup sent."""
    if report["from"] is None:
        return "The log holds nothing that the workers have processed in that span."
    drift, commands = report["drift"], report["commands"]
    span = f"In the {_long(report['seconds'])} from {_when(report['from'])} to {_when(report['to'])}"
    jobs = "" if report["job"] is None else f" of the jobs {report['job']}"
    what = f"no task{jobs} drifted"
    if drift["tasks"]:
        where = jobs or f" of {counted(drift['jobs']['count'], 'job')}"
        what = f"{counted(drift['tasks'], 'task')}{where} drifted, for {_long(drift['seconds'])} in all"
    deeds = [sent or f"trueup sent {_with_fate(commands, 'sent') or 'no correction'}"]
    if would := _with_fate(commands, "would_send"):
        deeds.append(f"Had it been enforcing, it would {'also ' * bool(commands['sent'])}have sent {would}")
    if wanted := report["wanted_after_all"]["count"]:
        deeds.append(f"{_were(wanted, 'task')} due to be killed, and later found running and wanted")
    return f"{span}, {what}. {'. '.join(deeds)}."


def caveats(report: Json) -> list[str]:
    """Why the totals are not those of all that was asked for."""
    lines = [f"{gap}." for gap in report["gaps"]]
    start, asked = report["from"], report["asked_from"]
    if report["expired"] and start is not None:
        wish = f", though you asked from {_when(asked)}" if asked else ""
        lines.insert(
            0, f"The topics no longer reach back before {_when(start)}{wish}. Nothing earlier is counted."
        )
    elif asked is not None and start is not None and asked < start:
        lines.insert(0, f"The log begins at {_when(start)}, though you asked from {_when(asked)}.")
    return lines


def sections(report: Json) -> list[Section]:
    if report["from"] is None:
        return []
    drift, commands, failures = report["drift"], report["commands"], report["failures"]
    reasons: TextTable = [("action", "reason", "sent", "would have sent", "held")]
    reasons += [tuple(each.values()) for each in commands["by_reason"]]
    failed: TextTable = [("time", "command", "what", "why")]
    failed += [
        (_when(each["time"]), each["command"], f"{each['action']} {_subject(each)}", clipped(each["why"]))
        for each in failures["listed"]
    ]
    drift_tables = {
        "jobs": _drift_by("job", drift["jobs"]),
        "nodes": _drift_by("node", drift["nodes"]),
        "longest": _stretches("longest drift", drift["stretches"]),
    }
    wanted = _stretches("wanted after all", report["wanted_after_all"])
    return [
        Section("drift", "What drifted", [*_drift(report)], drift_tables),
        Section("commands", "What trueup did", [*_commands(report)], {"reasons": reasons, "wanted": wanted}),
        Section("failures", "What was refused or stuck", [*_failures(failures)], {"failed": failed}),
        Section("orphans", "What orphans held", [*_orphans(report["orphans"])], {}),
    ]


def _drift(report: Json) -> Iterator[str]:
    drift, outages = report["drift"], report["outages"]
    for kind, each in drift["kinds"].items():
        if each["tasks"]:
            longest = f" in all, and the longest for {_long(each['longest'])}" * (each["tasks"] > 1)
            yield f"{_were(each['tasks'], 'task')} {_KINDS[kind]}, for {_long(each['seconds'])}{longest}."
    if drift["tasks"]:
        yield f"At the end, {_were(drift['ongoing'], 'task')} still drifted."
    else:
        yield "Nothing."
    if drift["brief"]:
        yield f"Not counted: {counted(drift['brief'], 'disagreement')} that passed within `grace`, with no command."
    if outages["nodes"]:
        yield f"{_were(outages['nodes'], 'node')} silent or down, for {_long(outages['seconds'])} in all."
    if report["findings"]:
        yield f"Findings: {listing([f'{count:,} {kind}' for kind, count in report['findings'].items()])}."


def _commands(report: Json) -> Iterator[str]:
    commands, probes = report["commands"], report["commands"]["probes"]
    yield f"It sent {_with_fate(commands, 'sent') or 'no correction'}."
    if would := _with_fate(commands, "would_send"):
        yield f"It would have sent {would}, had it been enforcing."
    if held := _with_fate(commands, "held"):
        holds = listing([f"{count:,} by {hold}" for hold, count in commands["held_by"].items()])
        yield f"Enforcing or not, {held} would have been held back: {holds}."
    if withheld := commands["would_send"] + commands["held"]:
        still = commands["still_withheld"]
        yield f"Of the {withheld:,} that it did not send, {_were(still)} still called for at the end."
    if wanted := report["wanted_after_all"]["count"]:
        yield f"{_were(wanted, 'task')} wanted after all. Look into that with `trueup explain` before trueup kills."
    elif any(each["action"] == "kill" and each["would_send"] for each in commands["by_reason"]):
        yield "No task that it would have killed was later found running and wanted."
    if asked := sum(probes.values()):
        yield f"Probes only ask, and are not counted above: it sent {probes['sent']:,} of {asked:,}."


def _failures(failures: Json) -> Iterator[str]:
    if failures["refused"]:
        yield f"{_were(failures['refused'], 'command')} refused."
    if failures["stuck"]:
        yield f"{counted(failures['stuck'], 'command')} ran out of tries."
    if failures["count"] or failures["still_stuck"]:
        yield f"At the end, {_were(failures['still_stuck'], 'command')} still stuck."
    else:
        yield "Nothing."
    if failures["count"] > len(failures["listed"]):
        yield f"These are the latest {len(failures['listed'])}."


def _orphans(orphans: Json) -> Iterator[str]:
    if not orphans["tasks"]:
        yield "No task ran on without being wanted."
        return
    hours = _amount(orphans["task_hours"])
    yield f"{counted(orphans['tasks'], 'task')} ran without being wanted, for {hours} task-hours."
    for name, (_, unit) in _RESOURCES.items():
        if held := orphans[name]:
            part = f"{held['tasks']:,} of them, over {_amount(held['task_hours'])} task-hours"
            yield f"They held {_amount(held['hours'])} {unit}, as far as witnesses measured it: for {part}."
    if unmeasured := [what for name, (what, _) in _RESOURCES.items() if not orphans[name]]:
        yield f"Nothing measured their {listing(unmeasured, 'or')}, so no figure is given. Only `trueup witness` can."
    yield "This is what they held while they ran. What a kill saved, or would have saved, is not measured."


def _with_fate(commands: Json, fate: str) -> str | None:
    counts: Counter[str] = Counter()
    for each in commands["by_reason"]:
        counts[each["action"]] += each[fate]
    return by_action(counts) if counts.total() else None


def _drift_by(what: str, found: Json) -> TextTable:
    rows: TextTable = [(_first_of(what, found), "tasks", "in all", "longest", "still drifted")]
    return rows + [
        (each[what], each["tasks"], _long(each["seconds"]), _long(each["longest"]), each["ongoing"])
        for each in found["listed"]
    ]


def _stretches(heading: str, found: Json) -> TextTable:
    rows: TextTable = [(_first_of(heading, found), "was", "seen from", "for", "then")]
    return rows + [
        (
            _subject(each),
            each["kind"],
            _when(each["began"]),
            _long(each["seconds"]),
            _OUTCOMES[each["outcome"]],
        )
        for each in found["listed"]
    ]


def _first_of(heading: str, found: Json) -> str:
    listed = len(found["listed"])
    return heading if listed == found["count"] else f"{heading} ({listed} of {found['count']:,})"


def _subject(row: Json) -> str:
    parts = [row["job"], row["task"] and task_name(row["task"], row.get("attempt"))]
    parts += [] if row.get("slot") is None else [f"slot {row['slot']}"]
    return " ".join(filter(None, [*parts, row["node"] and f"on {row['node']}"]))


def _were(count: int, noun: str = "") -> str:
    return f"{counted(count, noun) if noun else f'{count:,}'} {'was' if count == 1 else 'were'}"


def _amount(hours: float) -> str:
    return f"{hours:,.0f}" if hours >= 100 else "under 0.001" if 0 < hours < 0.001 else f"{hours:.3g}"


def _long(seconds: float) -> str:
    return format_duration(round(seconds * 1000))


def _when(exact: str) -> str:
    return f"{exact[:19].replace('T', ' ')}Z"
