"""The jobs file in the docs, run by a real worker, dispatcher and agent."""

import re
import shutil
from pathlib import Path

from tests.support.processes import flags
from tests.support.records import read_json

PAGE = Path(__file__).parents[2] / "docs" / "guides" / "agent-and-dispatch.md"


async def test_the_documented_jobs_run_update_and_survive_lost_records(log, trueup, connection, tmp_path):
    (jobs,) = re.findall(r"```toml\n(.*?)```", PAGE.read_text(), re.DOTALL)
    (tmp_path / "jobs.toml").write_text(jobs)
    await trueup.run("send", "-", *flags(connection), stdin='{"type":"policy","grace":3}')
    trueup.start("run", *flags(connection))
    trueup.start("agent", "--node", "n1", "--label", "zone=a", "--stop-tasks", *flags(connection))
    dispatch = ("dispatch", "jobs.toml", "--sync", "0.3", *flags(connection))
    dispatcher = trueup.start(*dispatch)

    await log.heard("intent", 2, job="web", want="running")
    await log.heard("intent", job="monitor", want="running", group="zone-a")
    await log.heard("intent", 2, job="nightly", want="finished", outcome="complete")
    ran = [
        (s["task"].split("-")[0], s["state"])
        for s in log.find("status", job="nightly")
        if s["state"] != "pending"
    ]
    assert ran == [("extract", "running"), ("extract", "complete"), ("load", "running"), ("load", "complete")]

    (tmp_path / "jobs.toml").write_text(jobs.replace("3600", "3601", 1))
    await log.heard("intent", 4, job="web", want="running")
    await log.heard("intent", 2, job="web", want="finished", outcome="killed")
    successors = log.find("intent", job="web", want="running")[2:]
    order = [(status["task"], status["state"]) for status in log.find("status", job="web")]
    assert all(order.index((s["after"], "killed")) < order.index((s["task"], "running")) for s in successors)

    await dispatcher.stop()
    shutil.rmtree(tmp_path / "trueup-data" / "dispatch")
    trueup.start(*dispatch)
    await log.heard("intent", 6, job="web", want="running")
    adopted = log.find("intent", job="web", want="running")[4:]
    assert {intent["task"] for intent in adopted} == {intent["task"] for intent in successors}
    commands = await read_json(connection, connection.topics.actions)
    assert sum(c["action"] == "place" and c["job"] == "web" for c in commands) == 2
