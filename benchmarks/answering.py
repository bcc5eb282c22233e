"""How long an operator waits for `status`, and for an explanation on the dashboard."""

import asyncio
import re
import subprocess
import time
from datetime import datetime

import aiohttp
import orjson
from against_peers import TASKS
from cluster import killed, probe
from programs import Program, until, watching
from table import timing


async def answers(bench):
    tasks = bench.scaled(TASKS)
    cluster, statuses, explanations = await bench.only(tasks, purpose="answers"), [], []
    for _ in bench.runs:
        began = time.monotonic()
        output = await asyncio.to_thread(subprocess.check_output, cluster.command("status", "--json"))
        statuses.append(time.monotonic() - began)
        if orjson.loads(output)["tasks"]["wanted"] != tasks:
            raise RuntimeError(f"status does not count {tasks} wanted tasks: {output[:2000]}")
    dashboard = Program(cluster.command("dashboard", "--port", "0"), bench.directory / "dashboard")
    try:
        await until(lambda: "http" in dashboard.log, [dashboard])
        url = re.search(r"http\S+", dashboard.log)[0]
        await until(lambda: _get(f"{url}readyz"), [dashboard], every=0.2)
        for partition in bench.runs:
            explanations.append(await _explain_a_kill(cluster, url, partition))
    finally:
        dashboard.stop()
    yield timing(f"`trueup status` at {tasks:,} tasks", statuses, 2)
    yield timing("The dashboard's explanation of a `kill` there", explanations, 2)


async def _get(url, **query):
    async with aiohttp.request("GET", url, params=query) as response:
        return response.ok and await response.text()


async def _explain_a_kill(cluster, url, partition):
    task, opening, ending = probe(partition)
    async with watching(cluster.connection, cluster.topics.actions) as seen:
        await cluster.send(opening)
        await until(lambda: task in killed(seen), cluster.workers)
    kill = next(command for _, command in seen if command.get("task") == task)
    # As the page asks it.
    since = round(1000 * datetime.fromisoformat(kill["time"]).timestamp()) - 3600_000
    began = time.monotonic()
    story = await _get(f"{url}api/explain", what=kill["id"], since=since)
    seconds = time.monotonic() - began
    if "not_wanted" not in story:
        raise RuntimeError(f"the kill was not explained: {story}")
    await cluster.send(ending)
    return seconds
