"""What squeue and sinfo print, as people save and paste it."""

import json
import textwrap
import time

import pytest

from tests.bridges.replays import SECRET, START
from tests.bridges.test_damage import damaged
from tests.bridges.test_slurm import job as listed_job
from tests.bridges.test_slurm import process
from trueup.bridges.registry import bridge_for_files
from trueup.bridges.runtime.checking import check_files
from trueup.bridges.runtime.reading import RecordReader
from trueup.bridges.runtime.witnessing import against_records
from trueup.messages import WitnessInventory

# The id, what is shown for it, the name, the state, its short name, the nodes and the reason.
JOBS = [
    ("41", "41", "a|b > 5% R c", "COMPLETING", "CG", "gpu[01-02]", "None"),
    ("50", "50_[3-900%2]", "sweep", "PENDING", "PD", "", "job requeued in held state"),
    ("42", "42", "a name of twenty-two c", "RUNNING", "R", "gpu03", "None"),
    ("43", "43", "", "OUT_OF_MEMORY", "OOM", "", "OutOfMemory"),
]
WANTS = [
    ("41", "stopping", ["gpu01", "gpu02"]),
    ("50", "queued", []),
    ("42", "running", ["gpu03"]),
    ("43", "finished", []),
]
HEADER = ("JOBID", "JOBID", "NAME", "STATE", "ST", "NODELIST", "REASON")


def table(layout):
    def either(nodes, reason):
        return "NODELIST(REASON)" if nodes == "NODELIST" else nodes or f"({reason})"

    rows = [(*HEADER, "USER", "TIME"), *((*job, "alice", "1-02:03:04") for job in JOBS)]
    return "".join(layout.format(*row, either(*row[5:7])) + "\n" for row in rows)


def as_json(state, number):
    jobs = [
        {"job_id": int(job), "name": name, "job_state": state(long), "nodes": nodes, "comment": SECRET}
        | {
            "array_task_id": number(None),
            "restart_cnt": 0,
            "end_time": number(6_000_000_000 if long == "PENDING" else 0),
        }
        for job, _, name, long, _, nodes, _ in JOBS
    ]
    return json.dumps({"meta": {}, "errors": [], "jobs": jobs}, indent=2) + "\n"


DEFAULT = table("{1:>18.18} {7:>9} {2:>8.8} {7:>8} {4:>2.2} {8:>10} {9}")
PIPES = table("{0}|{1}|{2}|{3}|{5}|{6}")
OLD_JSON = as_json(str, lambda value: value)
NEW_JSON = as_json(
    lambda state: ["CANCELLED", state] if state == "COMPLETING" else [state],
    lambda value: {"set": value is not None, "infinite": False, "number": value or 0},
)
FORMS = {
    "plain": DEFAULT,
    "-l": "Fri Jan 15 08:00:00 2027\n" + table("{1:>18} {2:>8.8} {7:>8} {3:>8.8} {8:>10} {9}"),
    "-O": table("{0:20}{2:20.20}{5:20}{3:20}{6:20.20}"),
    "-O with a separator": PIPES,
    "-o with spaces": table("{1} {2} {7} {3} {8} {9}"),
    "-o with tabs": table("{1}\t{2}\t{3}\t{5}"),
    "-o with commas": table("{1},{3},{5},{2}"),
    "-o with padded bars": table("{1:>12} | {2:<25} | {4:>3} | {9}"),
    "-M": f"CLUSTER: one\n{DEFAULT}",
    "-i": f"{DEFAULT}\n{DEFAULT}",
    "a spreadsheet's": table('"{1}";"{2}";"{3}";"{5}"'),
    "prompts": f"[alice@login ~]$ squeue -u alice\n{DEFAULT}[alice@login ~]$ ",
    "root's prompt": f"# squeue --json\n{NEW_JSON}# ",
    "a prompt of zsh": f"alice@login runs % SLURM_TIME_FORMAT=%s squeue\n{PIPES}alice@login runs % ",
    "a title and a code block": f"This is what I see:\n\n```\n{DEFAULT}```\n",
    "an indented paste": textwrap.indent(DEFAULT, "    "),
    "a header that lost its indentation": DEFAULT.lstrip(),
    "a mail that lost its spaces": "".join(" ".join(row.split()) + "\n" for row in DEFAULT.splitlines()),
    "a web page": DEFAULT.replace(" ", "\xa0"),
    "coloured by grep": DEFAULT.replace("CG", "\x1b[01;31mCG\x1b[m"),
    "Windows": DEFAULT.replace("\n", "\r\n").encode("utf-16"),
    "JSON of 22.05": OLD_JSON,
    "JSON of 23.11": NEW_JSON,
}


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "saved").write_bytes(text if isinstance(text, bytes) else text.encode())
        return [tmp_path / "saved"]

    return save


def read(paths):
    bridge, complaints = bridge_for_files("slurm"), []
    reader = RecordReader(bridge, view := bridge.translation(0, 120), complaints.append)
    for record in reader.records(paths):
        reader.apply(record)
    return view, complaints


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_jobs(form, saved):
    view, complaints = read(saved(FORMS[form]))
    assert complaints == []
    assert [(task.job.partition("_")[0], task.want, task.footprint.nodes) for task in view.tasks()] == WANTS
    report = check_files(bridge_for_files("slurm"), saved(FORMS[form]), 120, None, pytest.fail)
    assert [(each.kind, each.job, each.since) for each in report.problems] == [
        ("stuck_completing", "41", None)
    ]
    assert SECRET not in repr((report, view.take_events()))


NODES = {
    "plain": "PARTITION AVAIL  TIMELIMIT  NODES  STATE NODELIST\n"
    "main*        up   infinite      2    mix a[1-2]\nmain*        up   infinite      1  idle% b\n"
    "main*        up   infinite      1  down* c\nmain*        up   infinite      1 alloc* d\n"
    "empty        up   infinite      0    n/a \n",
    "with reasons": "NODELIST STATE REASON\na[1-2] mixed none\nb drained bad disk\n"
    "c down* Not responding\nd unknown* none\n",
    "JSON of 22.05": json.dumps({"nodes": [
        {"name": name, "state": state, "state_flags": flags}
        for name, state, *flags in [
            ("a[1-2]", "mixed"), ("b", "idle", "DRAIN"), ("c", "down"), ("d", "idle", "NOT_RESPONDING")
        ]
    ]}),
    "JSON of 23.11": json.dumps({"sinfo": [
        {"node": {"state": state}, "nodes": {"nodes": names}, "reason": {"time": 0}}
        for names, *state in [(["a1", "a2"], "MIXED"), (["b"], "UNKNOWN"), (["c"], "DOWN"), (["d"], "NOT_RESPONDING")]
    ]}),
}  # fmt: skip


@pytest.mark.parametrize("form", NODES)
def test_sinfo_gives_the_nodes(form, saved):
    view, complaints = read(saved(f"$ squeue\n{DEFAULT}$ sinfo\n{NODES[form]}"))
    assert (complaints, len(view.tasks())) == ([], len(JOBS))
    states = {node: view.node_state(node) for node in view.nodes}
    assert states == {"a1": "up", "a2": "up", "b": "draining", "c": "down", "d": "unknown"}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (DEFAULT.partition("\n")[2], "leave out -h"),
        ("JOBID NAME\n1 a\n", "no column ST or STATE"),
        ("slurm_load_jobs error: Unable to contact slurm controller\n", "Unable to contact"),
        ('{"errors": [{"error": "Unable to contact"}], "jobs": []}', "Unable to contact"),
        ("JOBID ST NODELIST\n1 R gpu[01-\n", ":2: nodes: 'gpu[01-' is not a whole list of nodes"),
        ("JOBID ST NODELIST\n1 R n[1-9999]x[1-9999]\n", "more than 20,000 nodes"),
        ("JOBID|ST|NODELIST\n1|R|@all\n", "not a whole list of nodes"),
        ("JOBID|ST|END_TIME\n1|CG|01/02/2026 10:00\n", "unset SLURM_TIME_FORMAT"),
        ("JOBID NAME ST COMMENT\n1 a CG b R c\n", "ambiguous"),
        ("JOBID ST NODELIST\n1 R n1\n2 gone\n", ":3: this row does not fit"),
    ],
)
def test_what_cannot_be_read_is_named_and_never_healthy(text, cause, saved):
    complaints = []
    report = check_files(bridge_for_files("slurm"), saved(text), 120, None, complaints.append)
    assert report.result == "unknown"
    assert [cause in complaint for complaint in complaints] == [True], complaints


@pytest.mark.parametrize("text", [DEFAULT.partition("\n")[0], '{"errors": [], "jobs": []}'])
def test_an_empty_queue_is_healthy(text, saved):
    report = check_files(bridge_for_files("slurm"), saved(text), 120, None, pytest.fail)
    assert (report.result, str(report.summary)) == ("healthy", "no jobs, no nodes")


@pytest.mark.parametrize(
    ("end", "since"),
    [("2027-01-15T17:00:00", START), (str(START), START), ("Ystday 17:00", None), ("17:00:00", None)],
)
def test_times_are_in_the_readers_zone(end, since, saved):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "JST-9")
        time.tzset()
        view, complaints = read(saved(f"JOBID END_TIME ST NODELIST\n7 {end} CG n1\n"))
    time.tzset()
    view.advance((START + 3600) * 1000)
    assert (complaints, [each.since for each in view.problems()]) == ([], [since and (since + 30) * 1000])


@pytest.mark.parametrize(("shown", "kinds", "doubts"), [("5", ["orphan"], 0), ("5_1", [], 1), ("5+1", [], 1)])
def test_a_process_is_no_orphan_if_the_table_may_show_its_job_by_another_id(shown, kinds, doubts, saved):
    view, _ = read(saved(f"JOBID ST NODELIST\n{shown} R n1\n"))
    look = WitnessInventory(node="n1", system="slurm", tasks=[process(6)])
    found = against_records(view, look, (START + 3600) * 1000, 120)
    assert ([problem.kind for problem in found.problems], len(found.unchecked)) == (kinds, doubts)


def test_no_damaged_record_raises(saved):
    whole = [
        {
            "errors": [],
            "jobs": [listed_job(["COMPLETING"], het_job_id=7, end_time={"set": True, "number": 1})],
        },
        {"jobs": [listed_job(restart_cnt=1, array_job_id=7, array_task_id=1)]},
        {"nodes": [{"name": "n1", "state": "idle", "state_flags": ["DRAIN"], "reason_changed_at": 1}]},
        {"sinfo": [{"node": {"state": ["DOWN"]}, "nodes": {"nodes": ["n2"]}, "reason": {"time": 1}}]},
    ]
    records = [each for record in whole for each in damaged(record) if isinstance(each, dict)]
    view, complaints = read(saved("\n".join(map(json.dumps, records))))
    assert {"intent", "node"} <= {event.type for event in view.take_events()}
    assert complaints and all(len(complaint) < 1000 for complaint in complaints)
