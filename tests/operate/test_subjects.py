"""`trueup status` for a job, a task or a node, and the filters of `trueup tail`."""

import time

from tests.operate.site import POLICY, intent, node, running, status
from tests.support.commands import command
from trueup.messages import encode


async def test_drifted_tasks_are_named_and_a_job_task_or_node_can_be_asked_for(site):
    await site.send(
        POLICY | {"jobs": {"web": {"protect": True}}},
        node("n1", "up"),
        node("n10", "down"),
        {"type": "job", "job": "pool", "count": 1},
        *running("web", "fine"),
        *running("web", "old\x1b", "stopping"),
        *running("db", "lost", node="n10"),
        *running("db", "fine"),
        *running("n1", "namesake", node="n2"),
        intent("db", "over", "finished"),
    )
    shown = await site.status(lambda s: len(s["drifted_tasks"]) == 3, syncing=True)
    named = {(each["job"], each["name"], each["verdict"]) for each in shown["drifted_tasks"]}
    assert named == {("web", "old\x1b", "unwanted"), ("db", "lost", "missing"), ("pool", "slot 0", "missing")}
    row = "old\\x1b web n1 unwanted stopping running kill (not_wanted), held by protect"
    assert row in (await site.cli("status")).rows
    assert "and 2 more" in (await site.cli("status", "--limit", 1)).rows

    rows = (await site.cli("status", "web")).rows
    assert (rows[1], rows[-2:]) == (
        "Tasks 1 wanted, 2 found: 1 unwanted",
        [row, "fine web n1 agreed running running -"],
    )
    task = await site.cli("status", "web/old\x1b")
    assert "Unwanted old\\x1b is running on n1; the scheduler has it stopping" in task.rows
    assert "Hold protect: the job is protected" in " ".join(task.rows)
    assert (await site.cli("status", "n10")).rows[0].startswith("Node n10, down since 20")

    async def tasks(*what):
        [found] = (await site.cli("status", *what, "--json")).lines
        return found["type"], [f"{each['job']} {each['task']}" for each in found["rows"]]

    assert await tasks("n1") == ("job_status", ["n1 namesake"])
    assert await tasks("--node", "n1") == ("node_status", ["web old\x1b", "db fine", "web fine"])
    assert await tasks("fine", "--job", "db") == ("task_status", ["db fine"])
    for what, said in [("fine", "several jobs have a task fine"), ("over", "`trueup explain` also finds")]:
        answer = await site.cli("status", what)
        assert (answer.status, said in answer.err) == (2, True)


async def test_tail_takes_a_time_a_job_and_a_node_and_can_leave_probes_out(empty_site):
    site, now = empty_site, round(time.time() * 1000)
    published = [
        (0, 7200, command("kill", job="web", task="early", node="n1")),
        (1, 7200, command("kill", job="db", task="alone", node="n1")),
        (0, 0, command("kill", job="web", task="late", node="n10")),
        (0, 0, command("probe", job="web/2", task="asked", node="n1")),
    ]
    async with site.connection.producer() as producer:
        for partition, age, each in published:
            place = {"partition": partition, "timestamp_ms": now - 1000 * age}
            await producer.send_and_wait(site.topics.actions, encode(each), **place)

    async def tail(*flags, field="task"):
        return sorted(each[field] for each in (await site.cli("tail", "-e", "--json", *flags)).lines)

    assert await tail("--since", "1h") == ["asked", "late"]
    assert await tail("--job", "web") == ["early", "late"]
    assert await tail("--node", "n1") == ["alone", "asked", "early"]
    assert await tail("--job", "web*", "--node", "n1", "--no-probes") == ["early"]

    listing = {"type": "inventory", "node": "n1", "tasks": [{"job": "web", "task": "t", "state": "running"}]}
    await site.send(
        listing, node("n2", "up"), {"type": "pause", "paused": True, "jobs": "w*"}, b"{web", b"{db"
    )
    await site.send(status("web", "t"))
    assert await tail("cluster", "--job", "web", field="type") == ["inventory", "pause", "unreadable"]
    assert await tail("events", "--node", "n1") == ["t"]
