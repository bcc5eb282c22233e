"""The custom bridge on real PostgreSQL: the guide's file, and the recipe with real Procrastinate workers."""

import json
import os
import signal

import psycopg
import pytest
from aiokafka.admin import NewTopic

from tests.bridges.custom.site import BIG, EXAMPLES, status
from tests.bridges.live.scene import Scene, documented
from tests.examples.postgres import running_postgres, tool
from tests.support.commands import open_log
from tests.support.records import read_json
from tests.support.waiting import eventually

pytestmark = pytest.mark.live

# A job notes who began it, and runs until the file NAME.end exists. It fails once if there is a NAME.fail.
APP = """
import asyncio, os, pathlib, sys
import procrastinate

app = procrastinate.App(connector=procrastinate.PsycopgConnector())

@app.task(name="work", retry=1)
async def work(name):
    with open(name, "a") as began:
        print(os.getpid(), file=began)
    if os.path.exists(f"{name}.fail"):
        os.remove(f"{name}.fail")
        raise RuntimeError
    while not os.path.exists(f"{name}.end"):
        await asyncio.sleep(0.1)

if sys.argv[1] == "defer":
    with app.open():
        app.schema_manager.apply_schema()
        for name in sys.argv[2:]:
            work.configure(queue=name).defer(name=name)
else:
    app.run_worker(
        queues=sys.argv[2:] or None, concurrency=3, update_heartbeat_interval=0.5, fetch_job_polling_interval=0.5,
        shutdown_graceful_timeout=0, stalled_worker_timeout=8,
    )
"""


@pytest.fixture(scope="module")
def url():
    with running_postgres() as address:
        yield address


@pytest.fixture
def database(url):
    with psycopg.connect(f"{url}/postgres", autocommit=True) as connection:
        yield connection


@pytest.fixture
def env(url):
    names = {"PGHOST": "127.0.0.1", "PGUSER": "test", "PGDATABASE": "postgres"}
    return names | {"PGPORT": url.rpartition(":")[2], "PATH": f"{tool('psql').parent}:{os.environ['PATH']}"}


async def test_the_guides_file_as_it_stands_kills_a_task_with_no_row(
    connection, trueup, tmp_path, database, env
):
    (tmp_path / "bridge.toml").write_text(documented("bridges-custom.md", "toml")[0])
    database.execute("CREATE TABLE jobs (id bigint, queue text, worker text, state text)")
    database.execute("INSERT INTO jobs VALUES (%s, 'web', 'n1', 'running'), (2, 'web', 'n1', 'done')", [BIG])
    async with open_log(connection) as log, connection.admin() as admin:
        await admin.create_topics([NewTopic(name, 1, 1) for name in ("task-status", "executor-commands")])
        for task in (BIG, 2):
            await log.producer.send_and_wait("task-status", json.dumps(status(task)).encode())
        scene = Scene(connection, trueup, log)
        await scene.worker()
        await scene.bridge("custom", "bridge.toml", "--apply", env=env)
        orders = await eventually(lambda: read_json(connection, "executor-commands"), "a kill")
        assert orders[0] == {"op": "KILL", "taskId": "2"}
        assert {each["task"] for each in await scene.corrections()} == {"2"}


async def test_a_killed_workers_job_runs_again_and_no_other_does(connection, trueup, tmp_path, database, env):
    for path in EXAMPLES.glob("procrastinate*"):
        quick = path.read_text().replace("30 seconds", "8 seconds").replace('"10s"', '"1s"')
        (tmp_path / path.name).write_text(quick)
    (tmp_path / "app.py").write_text(APP)
    (tmp_path / "retried.fail").touch()

    def runs(name):
        return list(map(int, (tmp_path / name).read_text().split())) if (tmp_path / name).exists() else []

    def app(*arguments):
        return trueup.start(*arguments, program=["app.py"], env=env)

    def jobs():
        query = "SELECT queue_name, status::text, attempts FROM procrastinate_jobs"
        return {name: rest for name, *rest in database.execute(query)}

    async with open_log(connection) as log:
        scene = Scene(connection, trueup, log)
        assert await app("defer", "doomed", "hopeless", "long", "retried").wait() == 0
        database.execute("UPDATE procrastinate_jobs SET attempts = 10 WHERE queue_name = 'hopeless'")
        victim = app("work", "doomed", "hopeless")
        await eventually(lambda: runs("doomed") and runs("hopeless"), "the first runs")
        survivor = app("work")
        await scene.worker()
        await scene.bridge("custom", "procrastinate.toml", "--apply", env=env)
        await log.heard("status", 4, state="running")

        await victim.stop(signal.SIGKILL)
        await eventually(lambda: len(runs("doomed")) == 2, "the job to run again")
        await eventually(lambda: jobs()["hopeless"][0] == "failed", "the other to be given up")
        for name in ("doomed", "long", "retried"):
            (tmp_path / f"{name}.end").touch()
        ended = {"doomed": ["succeeded", 2], "long": ["succeeded", 1], "retried": ["succeeded", 2]}
        await eventually(lambda: ended.items() <= jobs().items(), "the jobs to end")
        await scene.synced()

        assert runs("doomed") == [victim.pid, survivor.pid] and runs("long") == [survivor.pid]
        commands = {(each["action"], each["task"], each["reason"]) for each in await scene.corrections()}
        assert commands == {("requeue", "1", "lost"), ("cancel", "2", "gave_up")}
        assert {each["kind"] for each in await scene.findings()} <= {"held"}
        checked = await trueup.run("check", "custom", "procrastinate.toml", env=env)
        assert checked.returncode == 0, checked.stdout + checked.stderr
    await survivor.stop()
