import json
from collections import Counter
from copy import deepcopy
from typing import get_args

import pytest
from click.testing import CliRunner

from tests.simulator.broken_rules import BREAKS
from trueup.cli.simulate import command
from trueup.errors import TrueupError
from trueup.messages import Command
from trueup.messages.fields import Action
from trueup.messages.internal import Gate
from trueup.simulator.log import write_log
from trueup.simulator.run import Simulation
from trueup.simulator.trace import NodeFault, read_trace, stretch

DAY = 86_400_000


@pytest.mark.slow
def test_seeds_that_reach_every_fault_and_action_break_no_promise():
    faults, commands = Counter(), Counter()
    for seed in range(60):
        simulation = Simulation(seed)
        assert simulation.run() is None, f"seed {seed}"
        faults += simulation.faults.counts
        commands += simulation.commands
    assert set(faults) == {*simulation.faults.of_nodes, *simulation.faults.others}
    assert set(commands) == set(get_args(Action))


async def test_a_seed_gives_the_same_log_in_any_process_and_its_audit_is_clean(trueup, tmp_path):
    for name in "12":
        run = await trueup.run("simulate", "--seed", 3, "--log", name, env={"PYTHONHASHSEED": name})
        assert (run.returncode, run.stdout.splitlines()[-1]) == (0, "1 passed, 0 failed")
    assert (tmp_path / "1").read_bytes() == (tmp_path / "2").read_bytes()
    assert (await trueup.run("audit", "1")).returncode == 0


async def test_a_log_with_gates_within_records_and_unreadable_records_audits_clean(trueup, tmp_path):
    simulation = Simulation(1)
    kinds = (
        "pause_with_backlog",
        "shadow_with_backlog",
        "backlog_withdraws_kills",
        "unreadable_job",
        "wild_epoch",
    )
    for step, kind in enumerate([*kinds, "broker_clock_steps_back", "misshapen_policy"] * 3):
        simulation.world.clock.after(20_000 + step * 10_000, simulation.faults.begin, kind, 15_000)
    assert simulation.run() is None
    events = [record.event for partition in simulation.journal.partitions for record in partition.records]
    gates = {(bool(event.control), event.work > 0) for event in events if isinstance(event, Gate)}
    assert gates >= {(True, True), (False, True), (False, False)}
    write_log(simulation, str(tmp_path / "log"))
    assert (await trueup.run("audit", "log")).returncode == 0


@pytest.mark.patches_core
async def test_a_failure_exits_1_with_a_log_that_replay_and_explain_read(trueup, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # The break is in the cluster stage, so the sound job stage decides the same from the log.
    with BREAKS["a silent node is down at once"].apply():
        result = CliRunner().invoke(command, ["--seed", "8", "--runs", "3", "--json"], standalone_mode=False)
    *runs, totals = map(json.loads, result.stdout.splitlines())
    failed = [run for run in runs if "broken" in run]
    assert result.return_value == 1 and totals["failed"] == len(failed) > 0
    assert sorted(path.name for path in tmp_path.iterdir()) == [run["log"] for run in failed]

    log, command_id = failed[0]["log"], failed[0]["what"].rstrip("]").rpartition("[")[2]
    replay, explain = await trueup.run("replay", log), await trueup.run("explain", command_id, log)
    assert command_id in replay.stdout
    assert explain.returncode == 0 and "down" in explain.stdout


def entry(node, day, kind, level="Hardware Failure", of="GPU"):
    return {
        "node_id": node,
        "event_time": day,
        "event_type": f"fault_{kind}",
        "fault_type": {"Level": level, "Class": of},
    }


@pytest.fixture
def trace(tmp_path):
    entries = [
        entry("a", 1, "start"),
        entry(7, 2, "start", of="NIC"),
        entry("a", 2.0001, "end"),
        entry("c", 4, "start", "Software Failure"),
        entry(7, 3, "end", of="NIC"),
        entry("unstarted", 9, "end"),
    ]
    (tmp_path / "trace.json").write_text(json.dumps(entries, indent=4))
    return str(tmp_path / "trace.json")


def test_a_trace_keeps_its_order_and_its_short_gaps(trace):
    assert stretch(read_trace(trace), 0) == [
        NodeFault(45_000, 98_640, "a", "node_dies"),
        NodeFault(90_000, 143_640, "7", "node_cut_off"),
        NodeFault(188_640, 233_640, "c", "node_freezes"),
    ]


def test_successive_seeds_cover_a_long_trace():
    long = [NodeFault(day * DAY, day * DAY + 1, str(day), "node_dies") for day in range(100)]
    assert [fault.node for seed in range(3) for fault in stretch(long, seed)] == [f.node for f in long]


async def test_a_trace_drives_the_nodes(trueup, trace):
    run = await trueup.run("simulate", "--faults", trace, "--runs", 3, "--json")
    totals = json.loads(run.stdout.splitlines()[-1])
    assert (run.returncode, totals["passed"]) == (0, 3)
    assert [totals["faults"][kind] for kind in ("node_dies", "node_cut_off", "node_freezes")] == [3, 3, 3]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[]", "has no fault_start"),
        ("node,time", ":1: not a JSON object"),
        ('\n{"node_id": "a"}', ":2: event_time is missing"),
    ],
)
def test_a_wrong_trace_is_refused_with_its_cause(tmp_path, text, cause):
    (tmp_path / "t").write_text(text)
    with pytest.raises(TrueupError, match=cause):
        read_trace(str(tmp_path / "t"))


def test_a_restored_scheduler_skips_the_commands_that_came_before():
    simulation = Simulation(0)
    scheduler, clock = simulation.scheduler, simulation.world.clock
    backup = deepcopy(scheduler.database)
    clock.run_for(20_000)
    outputs = [output for owner in simulation.owners for output in owner.outputs]
    place = next(each for each in outputs if isinstance(each, Command) and each.action == "place")
    scheduler.crash()
    scheduler.restart(backup)
    scheduler.receive(place)
    assert not scheduler.link.has_expired(place) and not scheduler.database.tasks
