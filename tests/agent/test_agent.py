"""`trueup agent` with real processes. The test plays both the dispatcher and trueup."""

import json
import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

from tests.support.processes import flags
from tests.support.waiting import eventually
from trueup.agent.agent import agent_directory
from trueup.agent.identity import Identity, identify
from trueup.client.launch import Launch, launch_topic
from trueup.dispatch.announcing import ensure_launch_topic
from trueup.messages import encode

SLEEP = ["sleep", "300"]


def python(source, *arguments):
    return [sys.executable, "-c", source, *map(str, arguments)]


class Node:
    def __init__(self, log, trueup, directory):
        self.log, self.trueup = log, trueup
        self.directory = agent_directory(directory / "trueup-data", log.connection.prefix, "n1")

    async def start(self, *more, **options):
        self.agent = self.trueup.start("agent", "--node", "n1", *more, *flags(self.log.connection), **options)
        await self.agent.logged("is up")

    async def launch(self, task, command=SLEEP, lifetime=60, node="n1", **fields):
        launch = Launch(
            node=node, job="web", task=task, command=command, expires=time.time() + lifetime, **fields
        )
        await self.log.producer.send_and_wait(launch_topic(self.log.connection.prefix), encode(launch))

    async def run(self, task, command=SLEEP):
        await self.launch(task, command)
        await self.reports(task, "running")
        return self.process(task)

    async def reports(self, task, state, times=1):
        return await self.log.heard("status", times, task=task, state=state, node="n1")

    async def ask(self, action, task, **fields):
        return await self.log.ask(action, job="web", task=task, attempt=0, node="n1", **fields)

    def states(self, task):
        return [status["state"] for status in self.log.find("status", task=task)]

    def home(self, task):
        (path,) = (
            p for p in self.directory.glob("tasks/*/task.json") if json.loads(p.read_text())["task"] == task
        )
        return path.parent

    def process(self, task):
        return Identity(*json.loads((self.home(task) / "process.json").read_text()))


@pytest.fixture
async def node(log, trueup, tmp_path):
    await ensure_launch_topic(log.connection)
    started = Node(log, trueup, tmp_path)
    await started.start("--label", "zone=a", env={"TRUEUP_BROKERS": "secret:1"})
    yield started
    await started.agent.stop()
    for path in started.directory.glob("tasks/*/process.json"):
        Identity(*json.loads(path.read_text())).signal_group(signal.SIGKILL)


async def test_it_announces_itself_and_reports_how_each_task_ends(node, log):
    await node.launch("good", ["true"])
    await node.launch("bad", python("raise SystemExit(3)"))
    await node.launch("absent", ["no-such-program"])
    os.kill((await node.run("shot")).pid, signal.SIGKILL)

    assert (await node.reports("good", "complete"))["message"] == "exit code 0"
    assert (await node.reports("bad", "failed"))["message"] == "exit code 3"
    assert (await node.reports("shot", "failed"))["message"] == "ended by signal 9"
    assert "could not start" in (await node.reports("absent", "failed"))["message"]
    assert "running" in node.states("good")
    assert "running" not in node.states("absent")
    assert log.find("inventory", node="n1", tasks=[])
    assert log.find("heartbeat", node="n1", labels={"zone": "a"})


async def test_arguments_and_names_stay_text_and_settings_stay_private(node):
    arguments = ["$HOME; echo `id`", "*", ""]
    source = "import json, os, sys; print(json.dumps([sys.argv[1:], dict(os.environ)]))"
    await node.launch("../../up", python(source, *arguments), env={"COLOUR": "red"})
    await node.reports("../../up", "complete")

    received, env = json.loads((node.home("../../up") / "output.log").read_text())
    assert received == arguments
    assert (env["COLOUR"], env["TRUEUP_TASK_NAME"]) == ("red", "../../up")
    assert "TRUEUP_BROKERS" not in env


async def test_a_launch_is_taken_once_in_time_and_by_its_node(node, log, tmp_path):
    await node.launch("late", lifetime=-1)
    await node.launch("elsewhere", node="n2")
    await log.producer.send_and_wait(launch_topic(log.connection.prefix), b"nonsense")
    for _ in range(2):
        await node.launch("once", python("import sys; open(sys.argv[1], 'a').write('x')", tmp_path / "runs"))
    await node.reports("once", "complete")
    await node.agent.stop()
    await node.start()
    await node.run("last")

    assert (tmp_path / "runs").read_text() == "x"
    assert {status["task"] for status in log.find("status")} == {"once", "last"}


async def test_kill_ends_the_whole_group_and_is_killed_whatever_the_exit_code(node):
    source = """
import signal, subprocess, sys
child = subprocess.Popen(["sleep", "300"])
signal.signal(signal.SIGTERM, lambda *_: (print(child.wait()), sys.exit(0)))
print("ready", flush=True)
signal.pause()
"""
    bystander = await node.run("other")
    await node.run("a", python(source))
    output = node.home("a") / "output.log"
    await eventually(output.read_text)

    assert (await node.ask("kill", "a"))["result"] == "done"

    assert (await node.reports("a", "killed"))["message"] == "exit code 0"
    assert output.read_text().split() == ["ready", str(-signal.SIGTERM)]
    assert bystander.is_running()


async def test_only_force_ends_a_task_that_ignores_sigterm(node):
    source = """
import signal, time
signal.signal(signal.SIGTERM, lambda *_: print("no", flush=True))
print("ready", flush=True)
time.sleep(300)
"""
    process = await node.run("a", python(source))
    output = node.home("a") / "output.log"
    await eventually(output.read_text)
    for number in (1, 2):
        await node.ask("kill", "a", id="k", try_=number)
        await eventually(lambda number=number: output.read_text().count("no") == number)
    assert process.is_running()

    await node.ask("kill", "a", id="k", try_=3, force=True)

    assert (await node.reports("a", "killed"))["message"] == "ended by signal 9"
    assert not process.is_running()


async def test_probes_get_a_status_or_an_inventory(node, log):
    await node.run("a")
    await node.launch("waiting", after="a")
    await node.launch("ended", ["true"])
    await node.reports("ended", "complete")

    await node.ask("probe", "a")
    await node.ask("probe", "ended")
    await log.ask("probe", node="n1")

    assert (node.states("a").count("running"), node.states("ended").count("complete")) == (2, 2)
    inventory = await log.heard("inventory", 2)
    assert {entry["task"]: entry["state"] for entry in inventory["tasks"]} == {
        "a": "running",
        "waiting": "pending",
    }


@pytest.mark.parametrize("action", ["kill", "probe"])
async def test_an_attempt_that_was_reported_lost_never_starts(node, action):
    await node.ask(action, "a")
    await node.launch("a")
    await node.run("last")
    assert node.states("a") == ["lost"]


async def test_a_successor_starts_only_when_released(node):
    await node.ask("release", "early")
    for task in ("early", "released", "killed"):
        await node.launch(task, after="old")
    await node.reports("early", "running")
    await node.run("last")
    assert node.states("released") == node.states("killed") == ["pending"]

    await node.ask("release", "released")
    await node.ask("kill", "killed")

    await node.reports("released", "running")
    assert (await node.ask("release", "killed"))["result"] == "refused"
    assert node.states("killed") == ["pending", "killed"]


async def test_it_finds_its_processes_again_after_kill_9(node, log):
    survivor, mortal = await node.run("survivor"), await node.run("mortal")
    await node.agent.stop(signal.SIGKILL)
    os.kill(mortal.pid, signal.SIGTERM)
    await eventually((node.home("mortal") / "exit.json").exists)

    await node.start()

    assert (await node.reports("mortal", "failed"))["message"] == "ended by signal 15"
    assert [entry["task"] for entry in (await log.heard("inventory", 2))["tasks"]] == ["survivor"]
    assert survivor.is_running()
    await node.ask("kill", "survivor")
    await node.reports("survivor", "killed")
    assert not survivor.is_running()


async def test_it_never_signals_a_process_that_has_been_given_a_tasks_pid(node):
    task = await node.run("a")
    await node.agent.stop()
    psutil.Process(task.pid).parent().kill()
    task.signal_group(signal.SIGKILL)
    with subprocess.Popen(SLEEP, start_new_session=True) as stranger:
        try:
            # The record is now just as it would be had the kernel given the stranger the task's pid.
            (node.home("a") / "process.json").write_text(json.dumps(task._replace(pid=stranger.pid)))
            await node.start()
            await node.ask("kill", "a", force=True)

            assert node.states("a")[-1] == "lost"
            assert not task._replace(pid=stranger.pid).signal_group(signal.SIGKILL)
            assert not identify(stranger.pid)._replace(boot="an earlier boot").signal_group(signal.SIGKILL)
            assert stranger.poll() is None
        finally:
            stranger.kill()


async def test_tasks_outlive_the_agent_unless_it_is_told_to_stop_them(node):
    process = await node.run("a")
    assert await node.agent.stop() == 0
    assert process.is_running()
    await node.start("--stop-tasks")
    assert not node.log.find("node")
    assert await node.agent.stop() == 0
    assert not process.is_running()
    # Only now is it true that the node has left.
    await node.reports("a", "killed")
    await node.log.heard("node", node="n1", state="down")
    assert node.log.find("inventory")[-1]["tasks"] == []


async def test_a_second_agent_or_a_damaged_record_is_refused(node, trueup, connection):
    process = await node.run("a")
    second = await trueup.run("agent", "--node", "n1", *flags(connection))
    await node.agent.stop()
    (node.home("a") / "task.json").write_text('{"format": 2}')
    damaged = await trueup.run("agent", "--node", "n1", *flags(connection))

    for refused, cause in [(second, "in use by another process"), (damaged, "in a format")]:
        (line,) = refused.stderr.splitlines()
        assert (refused.returncode, cause in line) == (2, True)
    assert process.is_running()
