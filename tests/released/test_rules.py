"""Under a released version of the rules, today's code decides and stores exactly what that release did.

If one of these fails, do not write the fixtures again: put the change behind a new version.
"""

import json

import pytest

from tests.released import internals
from tests.released.fixtures import RULES, run_here, unpack

ACTIONS = "kill release probe requeue place cancel finalize adopt reap"
REASONS = """zombie not_wanted job_stopped not_assigned unknown_task start_timeout lost exited on_hold gave_up unseen
    inventory predecessor_ended draining missing surplus group not_in_group unused"""
FINDINGS = """unknown_task unexpected_state unattributed reused_id duplicate node_unknown node_down gave_up stuck
    refused held"""
HOLDS = "shadow pause protect kill_budget mass_unknown mass_silence not_fenced no_sync"
AREAS = ["clocks", "commands", "counts", "groups", "kills", "knowledge", "nodes", "repairs", "starts"]


@pytest.fixture(scope="module")
def exports(release, tmp_path_factory):
    return unpack(release, "exports", tmp_path_factory.mktemp("exports"))


@pytest.fixture(scope="module")
def events(release, tmp_path_factory):
    return unpack(release, "events", tmp_path_factory.mktemp("events"))


def files(directory, area):
    found = sorted(directory.glob(f"{area}-*.jsonl"))
    assert found
    return found


def words_in(export):
    """The actions, reasons, findings and holds that were published in it."""
    records = [line for line in map(json.loads, export.read_bytes().splitlines()) if isinstance(line, list)]
    fields = {"command": ("action", "reason"), "finding": ("kind", "by")}
    return {
        (name, value[name])
        for value in (json.loads(record[3]) for record in records)
        for name in fields.get(value["type"], ())
        if name in value
    }


@pytest.fixture(scope="module")
def covering(exports):
    """The exports that each hold a word that none before it has."""
    seen, chosen = set(), {}
    for export in files(exports, "*"):
        if new := words_in(export) - seen:
            seen |= new
            chosen[export] = new
    return chosen


def assert_replays_as_printed(path, release):
    replayed = run_here(*internals.replay_arguments(RULES[release]), "--json", "--findings", path)
    assert replayed.stdout.splitlines() == path.with_suffix(".printed").read_text().splitlines(), path.name


def assert_folds_as_pinned(export):
    pinned = export.with_suffix(".folded").read_bytes().split(b"\n")
    for line, expected in zip(internals.fold(export), pinned, strict=True):
        assert line == expected, export.name


def test_the_exports_hold_every_action_reason_finding_and_hold(covering):
    lists = {"action": ACTIONS, "reason": REASONS, "kind": FINDINGS, "by": HOLDS}
    assert set().union(*covering.values()) >= {(name, word) for name in lists for word in lists[name].split()}


@pytest.mark.parametrize("area", [*AREAS, "simulated"])
def test_each_record_leads_to_the_same_commands_findings_forwards_and_rows(exports, area):
    for export in files(exports, area):
        assert_folds_as_pinned(export)


def test_exports_replay_to_the_same_command_ids_and_audit_clean(release, exports, covering):
    # Each of these commands opens a RocksDB for every shard, which is too slow for all of the exports.
    for export in [*covering, *files(exports, "simulated")]:
        assert_replays_as_printed(export, release)
        audited = run_here("audit", "--json", export)
        assert audited.status == 0, f"{export.name}: {audited.stdout}{audited.stderr}"


@pytest.mark.parametrize("area", AREAS)
def test_event_files_print_the_same(release, events, area):
    for path in files(events, area):
        assert_replays_as_printed(path, release)


@pytest.mark.parametrize("name", ["whole", "from-checkpoint"])
def test_exports_of_a_real_worker_replay_the_same(release, tmp_path, name):
    export = unpack(release, "stored", tmp_path) / f"{name}.jsonl"
    shards = json.loads(export.read_bytes().splitlines()[0])["inputs"]
    assert all(shard.get("checkpoint_rows") for shard in shards) == (name == "from-checkpoint")
    assert_folds_as_pinned(export)
    assert_replays_as_printed(export, release)
    assert run_here("audit", export).status == 0
