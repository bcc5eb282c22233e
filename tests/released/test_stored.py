"""What a release stored opens whole, and today's code stores it in the same form unless it names a new version."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest

from tests.released import internals, topics
from tests.released.fixtures import OPEN_KILLS, RUNNING, unpack
from tests.support.commands import in_background, open_log
from tests.support.processes import flags
from tests.support.records import read_json
from tests.support.rig import PARTITIONS, Rig, intent
from tests.support.waiting import eventually
from trueup.client import Client, for_scheduler


@pytest.fixture
def stored(release, tmp_path):
    return unpack(release, "stored", tmp_path / "stored")


@pytest.fixture
def written_today(stored, tmp_path):
    internals.write_afresh(shutil.copytree(stored, tmp_path / "copy"), tmp_path / "today")
    return tmp_path / "today"


def only_fields_of(pinned, found):
    """Leaves out the fields that a later release has added."""
    if isinstance(pinned, dict) and isinstance(found, dict):
        return {name: only_fields_of(pinned[name], found[name]) for name in pinned if name in found}
    return found


def query(path, statement):
    with closing(sqlite3.connect(path)) as database:
        return database.execute(statement).fetchall()


@pytest.mark.parametrize("program", internals.READERS)
def test_a_programs_data_opens_whole(stored, program):
    pinned = json.loads((stored / "opened.json").read_text())[program]
    assert pinned and all(pinned.values())
    assert only_fields_of(pinned, internals.READERS[program](stored)) == pinned


@pytest.mark.parametrize(
    ("name", "table"),
    [
        ("ledger.db", "sqlite_master"),
        ("bridge/nodes.db", "sqlite_master"),
        ("dispatcher/records.db", "sqlite_master"),
        ("dispatcher/records.db", "records"),
    ],
)
def test_a_database_has_the_same_form_or_a_higher_version(stored, written_today, name, table):
    columns = "name, sql" if table == "sqlite_master" else "*"
    (old_version, old), (new_version, new) = (
        (query(path, "PRAGMA user_version"), query(path, f"SELECT {columns} FROM {table} ORDER BY 1, 2"))
        for path in (stored / name, written_today / name)
    )
    assert new == old or new_version > old_version


def test_an_agents_task_has_the_same_form_or_a_higher_version(stored, written_today):
    paths = list(stored.glob("agent/tasks/*/task.json"))
    assert paths
    for path in paths:
        old, new = path.read_bytes(), (written_today / path.relative_to(stored)).read_bytes()
        assert new == old or json.loads(new)["format"] > json.loads(old)["format"]


async def test_a_client_does_not_repeat_what_its_ledger_has_answered(stored, connection):
    handled = []

    async def handle(command):
        handled.append(command.id)

    async with (
        open_log(connection) as log,
        Client(connection.brokers, connection.prefix) as client,
        in_background(client.serve(handle, only=for_scheduler, ledger=stored / "ledger.db")),
    ):
        acks = [
            await log.ask("place", id=name, job="web", try_=2)
            for name in ("done", "refused", "failed", "new")
        ]
    assert [(ack["result"], ack.get("message")) for ack in acks] == [
        ("done", None),
        ("refused", "slot 0 is taken"),
        ("failed", "OSError: disk full"),
        ("done", None),
    ]
    assert handled == ["new"]


def forms(saved):
    """The shape of the worker's own records, under each format version that their headers name."""

    def shape(value):
        if isinstance(value, dict):
            return tuple(value)
        return tuple(type(each).__name__ for each in value)

    found = {}
    for name in ("checkpoints", "events_changelog", "cluster_changelog"):
        for partition in saved[name]["partitions"]:
            for _, _, key, value, headers in partition["records"]:
                if key in ("seal", "\0head"):
                    found.setdefault((key, json.dumps(headers)), set()).add(shape(json.loads(value)))
    return found


@pytest.mark.parametrize("source", ["RocksDB", "changelog"])
async def test_a_worker_carries_on_from_the_released_state(stored, connection, trueup, tmp_path, source):
    pinned = json.loads((stored / "topics.json").read_text())
    await topics.restore(connection, pinned)
    if source == "changelog":
        since = (stored / "since.txt").read_text()
        audit = await trueup.run("audit", "--json", "--since", since, *flags(connection))
        assert audit.returncode == 0, audit.stdout
        export = await trueup.run("export", "--since", since, *flags(connection))
        # The rows come from the checkpoint records.
        assert checkpoint_rows(export.stdout) == checkpoint_rows(
            (stored / "from-checkpoint.jsonl").read_text()
        )

    async with Rig.open(connection, trueup, tmp_path) as rig:
        if source == "RocksDB":
            shutil.copytree(stored / "state", rig.state())
        worker = await rig.worker()
        await rig.send(intent(task, "stopping") | {"seq": 3} for task in RUNNING + OPEN_KILLS)
        await rig.settle()

        async def kill_ids():
            commands = await read_json(connection, connection.topics.actions)
            ids = {each["id"]: each["task"] for each in commands if each["action"] == "kill"}
            return sorted(ids.values()) if len(ids) >= len(RUNNING + OPEN_KILLS) else None

        # A forgotten task would get no kill, and a forgotten kill a second id.
        assert await eventually(kill_ids, "a kill for each task") == sorted(RUNNING + OPEN_KILLS)

        async def checkpointed():
            saved = await topics.dump(connection)
            return saved if seals(saved) >= seals(pinned) + PARTITIONS + 1 else None

        today, before = forms(await eventually(checkpointed, "new checkpoints")), forms(pinned)
    assert {version: today[version] for version in before} == before
    assert "discarding" not in worker.stderr and "damaged" not in worker.stderr
    assert ("rebuilding from" in worker.stderr) == (source == "changelog")


def seals(saved):
    return sum(
        record[2] == "seal" for each in saved["checkpoints"]["partitions"] for record in each["records"]
    )


def checkpoint_rows(export):
    rows, section = {}, ""
    for line in map(json.loads, export.splitlines()):
        if isinstance(line, dict):
            section = line.get("section", "")
        elif section.endswith("checkpoint"):
            rows.setdefault(section, []).append(line[2:4])
    assert len(rows) == PARTITIONS + 1
    return rows
