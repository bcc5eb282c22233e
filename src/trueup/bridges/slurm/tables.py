"""What squeue and sinfo print as text, in whichever columns were asked for, as the records of their JSON."""

import re
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime

import click

from trueup.bridges.sdk import Fields, clipped
from trueup.bridges.slurm.columns import ANY_TEXT, Cells, Column, Layout, headings
from trueup.bridges.slurm.records import FAR_OFF, HOST_LIST, JOB_ID, full_state


def _like(pattern: str, kept: bool = True) -> Column:
    return Column(re.compile(pattern).fullmatch, kept)


_STATE = Column(full_state)
_COUNT = r"[0-9]+[KM]?"
# SLURM_TIME_FORMAT=relative gives such as "12:30:00", "Ystday 12:30" and "6 Jun 12:30".
_NO_TIME = re.compile(r"|N/A|None|Unknown|[0-9:]{8}|[0-9-]{10}|(?:[0-9]+ )?[A-Z][a-z]+ [0-9:]{4,5}")
_TIME = _like(rf"NONE|[0-9][0-9T:+Z/.-]{{7,}}(?: [0-9:]{{5,8}})?|(?=.)(?:{_NO_TIME.pattern})")
_DURATION = _like(r"[0-9:-]+|INVALID|UNLIMITED|NOT_SET|N/A", kept=False)
_TIMES = {"SUBMIT_TIME": "submit_time", "START_TIME": "start_time", "END_TIME": "end_time"}
_NUMBERS = {
    "ARRAY_JOB_ID": "array_job_id",
    "ARRAY_TASK_ID": "array_task_id",
    "HET_JOB_ID": "het_job_id",
    "HET_JOB_OFFSET": "het_job_offset",
    "RESTART_COUNT": "restart_cnt",
    "BATCH_FLAG": "batch_flag",
    "REQUEUE": "requeue",
}
_JOB_COLUMNS = {
    "JOBID": _like(JOB_ID),
    "ST": _STATE,
    "STATE": _STATE,
    "NODELIST": _like(f"(?:{HOST_LIST})?"),
    "NODELIST(REASON)": _like(rf"(?:{HOST_LIST}|\(.*)?"),
    "EXEC_HOST": _like(r"\S+"),
    "REASON": _like(r"[A-Za-z].*"),
    **dict.fromkeys(_TIMES, _TIME),
    **dict.fromkeys(_NUMBERS, _like(r"N/A|[0-9][0-9,:%.-]*")),
    **dict.fromkeys(("TIME", "TIME_LEFT", "TIME_LIMIT", "TIME_LIMI"), _DURATION),
    **dict.fromkeys(("NODES", "CPUS"), _like(_COUNT, kept=False)),
    **dict.fromkeys(("NAME", "COMMENT", "COMMAND", "WORK_DIR", "DEPENDENCY", "FEATURES"), ANY_TEXT),
}
_NODE_COLUMNS = {
    "NODELIST": _like(HOST_LIST),
    **dict.fromkeys(("STATE", "STATECOMPLETE"), _like(r"[a-z_]+(?:\+[a-z_]+)*[*~#!%$@^+-]?")),
    "TIMESTAMP": _TIME,
    "NODES": _like(_COUNT, kept=False),
    "REASON": ANY_TEXT,
}
_SIGN = r"[$\#%>\u276f\u279c]"
# A row may hold `% ` or `> ` too, in a job's name or after a node's state.
PROMPT = re.compile(
    rf"""
      \s*```
    | (?!\s*{JOB_ID}[\s|,;]) (?:[^"{{]{{0,200}}{_SIGN}\s*)? (?:[A-Z_]+=\S+\s+|sudo\s+){{0,5}}
      s(?:queue|info|control) (?:\s*$|\s+[-|>]|\s+show\s)
    | (?:\(\S+\)\s)? (?:\[[^\]"{{]*\]|[\w.-]+@\S+(?:\s\S+\s?)?|bash-\S+|PS\s\S+)? {_SIGN} (?:\s|$)
    """,
    re.VERBOSE,
)
# The date of `squeue -l`, the title of `squeue -M`, a partition with no nodes, and a ruled or empty line.
_ASIDE = re.compile(
    r"\s*(?:\w{3} \w{3} [ 0-9]?[0-9] [0-9:]{8} [0-9]{4}|CLUSTER: \S+|.* 0 +n/a|[-=+|,;\s]*)\s*"
)
_COMPLAINT = re.compile(r"\s*(?:s(?:queue|info): (?:error|fatal)|slurm_load_\w+(?: error)?:)")


def read_tables(lines: Iterable[str]) -> Iterator[Fields]:
    """A header gives an empty list, and a line that cannot be read gives its cause as `unreadable`."""
    layout: Layout | None = None
    record: Callable[[Cells], Fields] = _job
    strays = False
    for line in lines:
        line = click.unstyle(line).rstrip("\r\n").replace("\xa0", " ").replace("\ufeff", "")
        names = set(headings(line)) if "JOBID" in line.upper() or "NODELIST" in line.upper() else set()
        if _ASIDE.fullmatch(line):
            continue
        if _COMPLAINT.match(line):
            yield {"unreadable": f"the command failed: {line.strip()[:200]}"}
        elif "JOBID" in names and not re.search(r"\b[0-9]", line):
            if not names & {"ST", "STATE"}:
                raise ValueError("this table has no column ST or STATE")
            layout, record = Layout(line, _JOB_COLUMNS), _job
            yield {"jobs": []}
        elif "NODELIST" in names and names & {"STATE", "STATECOMPLETE"} and not re.search(r"\b[0-9]", line):
            layout, record = Layout(line, _NODE_COLUMNS), _nodes
            yield {"nodes": []}
        elif layout is None:
            # A title is harmless, but what begins with a number may be a job.
            strays = not line.rstrip().endswith(":")
            if re.match(rf"\s*{JOB_ID}[\s|,;]", line):
                break
        else:
            try:
                yield record(layout.cells(line))
            except ValueError as error:
                yield {"unreadable": str(error)}
    if layout is None and strays:
        raise ValueError(
            "this is not JSON, nor a table under the header that squeue or sinfo prints (leave out -h)"
        )


def _job(cells: Cells) -> Fields:
    # Both kinds of id have the heading JOBID.
    ids = sorted((text for name, text in cells if name == "JOBID"), key=lambda text: not text.isdigit())
    row = dict(cells)
    job: Fields = {"job_id": ids[0], "shown_id": ids[-1], "job_state": row.get("STATE") or row.get("ST")}
    either = row.get("NODELIST(REASON)", "")
    job["nodes"] = row.get("NODELIST", "" if either.startswith("(") else either)
    job["state_reason"], job["batch_host"] = row.get("REASON"), row.get("EXEC_HOST")
    job |= {field: int(row[name]) for name, field in _NUMBERS.items() if row.get(name, "").isdecimal()}
    return job | {field: _seconds(row[name]) for name, field in _TIMES.items() if name in row}


def _nodes(cells: Cells) -> Fields:
    row = dict(cells)
    if not row["NODELIST"]:
        return {"nodes": []}
    state = row.get("STATECOMPLETE") or row.get("STATE")
    return {"name": row["NODELIST"], "state": state, "reason_changed_at": _seconds(row.get("TIMESTAMP", ""))}


def _seconds(text: str) -> int | None:
    """Slurm prints local time, with no zone. A time without its date is as good as none."""
    if text == "NONE":
        return FAR_OFF
    if text.isdecimal():
        return int(text)
    if _NO_TIME.fullmatch(text):
        return None
    try:
        return round(datetime.fromisoformat(text).timestamp())
    except ValueError:
        raise ValueError(f"cannot read the time {clipped(text, 40)!r}; unset SLURM_TIME_FORMAT") from None
