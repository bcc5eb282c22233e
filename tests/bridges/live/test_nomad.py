"""The bridge against a real Nomad, with the rights that the docs list."""

import asyncio
import json
import re
import signal
import uuid
from contextlib import contextmanager
from unittest.mock import Mock

import pytest
from playwright.async_api import expect

from tests.bridges.live.nomad_cluster import NomadCluster
from tests.bridges.live.scene import documented
from tests.dashboard.browsing import page_at, row
from tests.dashboard.serving import start_dashboard
from tests.support.commands import in_background
from tests.support.processes import flags
from tests.support.waiting import eventually
from trueup.bridges.nomad import api, system
from trueup.bridges.sdk.live import Gap

pytestmark = pytest.mark.live

SECOND = 10**9
SECRET = "hunter2-not-for-kafka"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with NomadCluster(tmp_path_factory.mktemp("nomad")) as running:
        yield running


@pytest.fixture
def nomad(cluster):
    namespace = Namespace(cluster)
    yield namespace
    for job in namespace.request("GET", "jobs"):
        namespace.request("DELETE", f"job/{job['ID']}", purge="true")
    cluster.wait_until_ready()


class Namespace:
    def __init__(self, cluster):
        self.cluster, self.name = cluster, f"n{uuid.uuid4().hex[:8]}"
        cluster.request("POST", "namespace", {"Name": self.name})
        reading, applying = documented("bridges-nomad.md", "hcl")
        self.reader = cluster.environment("reader", reading)
        self.writer = cluster.environment(self.name, applying.replace("*", self.name))

    def request(self, method, path, body=None, **query):
        return self.cluster.request(method, path, body, namespace=self.name, **query)

    async def run(self, job, count=1, version=0, script="exec sleep 300", node=None, kill_timeout=1):
        return await self.settled(job, count, self.register(job, count, version, script, node, kill_timeout))

    def register(self, job, count=1, version=0, script="exec sleep 300", node=None, kill_timeout=1, **more):
        task = {
            "Name": "main",
            "Driver": "raw_exec",
            "Config": {"command": "/bin/sh", "args": ["-c", script]},
        }
        task |= {"Env": {"TOKEN": SECRET, "VERSION": str(version)}, "KillTimeout": kill_timeout * SECOND}
        task |= {"Resources": {"CPU": 20, "MemoryMB": 32}, "LogConfig": {"Disabled": True}}
        group = {"Name": "group", "Count": count, "Tasks": [task], "Update": {"MaxParallel": 0}} | more
        definition = {"ID": job, "Namespace": self.name, "TaskGroups": [group]}
        if node is not None:
            definition["Constraints"] = [{"LTarget": "${node.unique.name}", "Operand": "=", "RTarget": node}]
        return self.request("POST", "jobs", {"Job": definition})["JobModifyIndex"]

    async def settled(self, job, count, newest):
        def settled():
            live = [
                each
                for each in self.request("GET", f"job/{job}/allocations")
                if each["ClientStatus"] != "complete"
            ]
            ready = [e["ID"] for e in live if e["ClientStatus"] == "running" and e["ModifyIndex"] > newest]
            return len(ready) == len(live) == count and ready

        return await eventually(settled, f"{count} of {job} to run")

    def allocation(self, allocation_id):
        return self.request("GET", f"allocation/{allocation_id}")

    @contextmanager
    def frozen(self, client):
        self.cluster.clients[client].signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.cluster.clients[client].signal(signal.SIGCONT)

    @contextmanager
    def scheduler_paused(self):
        """Nomad then records what it is told, and puts nothing right."""
        self.request("PUT", "operator/scheduler/configuration", {"PauseEvalBroker": True})
        try:
            yield
        finally:
            self.request("PUT", "operator/scheduler/configuration", {"PauseEvalBroker": False})


async def test_scaling_updating_and_purging_call_for_nothing(nomad, scene):
    await scene.bridge("nomad", "--observe-only", env=nomad.reader)
    seen = set()
    for count, version in ((2, 0), (4, 0), (1, 0), (1, 1)):
        seen.update(await nomad.run("web", count, version))
    nomad.request("DELETE", "job/web", purge="true")
    await scene.log.heard("job", job=f"{nomad.name}/web", deleted=True)
    await scene.synced()

    assert {
        event["task"] for event in scene.log.find("status", job=f"{nomad.name}/web", state="running")
    } == seen
    assert len(seen) == 5
    assert await scene.in_an_hour() == set()
    assert SECRET not in str(scene.log.events)


async def test_it_lists_afresh_after_its_own_restart_and_the_servers(nomad, scene):
    [kept], [purged] = await nomad.run("kept"), await nomad.run("purged")
    neighbour = Namespace(nomad.cluster)
    await neighbour.run("web")
    bridge = await scene.bridge("nomad", "-n", nomad.name, env=nomad.reader)
    first = await scene.synced()
    assert await bridge.stop() == 0

    # The purge leaves Nomad's buffer of 100 frames before the bridge is back.
    nomad.request("DELETE", "job/purged", purge="true")
    node = nomad.request("GET", "nodes")[0]["ID"]
    for eligibility in ("ineligible", "eligible") * 55:
        nomad.request("POST", f"node/{node}/eligibility", {"NodeID": node, "Eligibility": eligibility})
    bridge = await scene.bridge("nomad", "-n", nomad.name, env=nomad.reader)
    second = await scene.synced()

    nomad.cluster.server.kill()
    await bridge.logged("will list again")
    syncs = len(scene.log.find("sync"))
    nomad.cluster.server.start()
    await bridge.logged("Following", times=2)
    third = await scene.synced()

    neighbour.request("DELETE", "job/web", purge="true")
    await scene.synced()
    assert neighbour.name not in str(scene.log.events)
    assert first < second < third
    assert len([sync for sync in scene.log.find("sync")[syncs:] if sync["epoch"] == second]) <= 1
    assert [event["epoch"] for event in scene.log.find("intent", task=kept)] == [first, second, third]
    assert [event["epoch"] for event in scene.log.find("intent", task=purged)] == [first]
    # With trueup's default of 30 s, the purged one would be too new for an inventory to prove it gone.
    assert await scene.in_an_hour(grace=1.0) == set()


async def test_a_frozen_client_goes_down_and_comes_back(nomad, scene):
    [stranded], [old] = await nomad.run("stranded", node="client-1"), await nomad.run("web", node="client-1")
    await scene.bridge("nomad", "-n", nomad.name, "--apply", env=nomad.writer)
    with nomad.frozen("client-1"):
        with nomad.scheduler_paused():
            await scene.log.heard("node", state="down")
            ack = await scene.log.ask("cancel", job=f"{nomad.name}/stranded", task=stranded)
            assert ack["result"] == "done"
            assert nomad.allocation(stranded)["DesiredTransition"]["Migrate"]
        await scene.log.heard("status", task=old, state="lost")
    for allocation in (old, stranded):
        await scene.log.heard("status", task=allocation, state="killed")
    await scene.synced()
    # Nomad has put it right within the bridge's patience.
    assert await scene.in_an_hour() == {"node_down"}


async def test_a_stopped_allocation_that_runs_on_is_signalled(nomad, scene, tmp_path):
    # It ignores Nomad's own signal, SIGINT.
    script = f"trap '' INT; trap 'touch {tmp_path}/terminated; exit' TERM; for i in $(seq 1500); do sleep 0.2; done"
    [old] = await nomad.run("web", script=script, node="client-1", kill_timeout=2)
    await scene.worker()
    await scene.bridge("nomad", "-n", nomad.name, "--apply", "--patience", 0, env=nomad.writer)
    with nomad.frozen("client-1"):
        nomad.request("POST", f"allocation/{old}/stop")
        [kill, *_] = await eventually(scene.corrections, "a command")
        await scene.synced()
    await eventually((tmp_path / "terminated").exists, "SIGTERM to reach the task")

    assert (kill["action"], kill["task"]) == ("kill", old)
    await scene.log.heard("ack", command=kill["id"], result="done")
    assert scene.log.find("intent", after=old), "its successor was waiting for it"


async def test_it_only_says_what_it_would_do_until_it_is_told_to_apply(nomad, scene):
    [allocation] = await nomad.run("web")
    await scene.worker()
    rehearsing = await scene.bridge("nomad", "-n", nomad.name, "--patience", 0, env=nomad.reader)
    with nomad.scheduler_paused():
        nomad.request("DELETE", "job/web")
        line = await scene.printed(rehearsing, result="would", action="kill", reason="job_stopped")
        assert line["detail"] == f"POST /v1/allocation/{allocation}/stop"
        assert await rehearsing.stop() == 0
        assert "DesiredTransition" not in nomad.allocation(allocation)
        assert not scene.log.find("ack")

        await scene.bridge("nomad", "-n", nomad.name, "--apply", "--patience", 0, env=nomad.writer)
        await scene.log.heard("ack", command=line["id"], result="done")
        assert nomad.allocation(allocation)["DesiredTransition"]["Migrate"]


async def test_commands_that_contradict_nomad_are_refused(nomad, scene):
    [wanted] = await nomad.run("wanted")
    [slow] = await nomad.run("slow", script="trap '' INT; exec sleep 300", kill_timeout=25)
    nomad.request("DELETE", "job/slow")
    await eventually(lambda: nomad.allocation(slow)["DesiredStatus"] == "stop")
    await scene.bridge("nomad", "-n", nomad.name, "--apply", env=nomad.writer)

    for action, job, task, reason in [
        ("kill", f"{nomad.name}/slow", slow, "more to stop, by its own job"),
        ("kill", f"{nomad.name}/wanted", wanted, "Nomad wants this allocation to run"),
        ("cancel", f"{nomad.name}/wanted", wanted, "its node is ready"),
        ("kill", f"{nomad.name}/slow", wanted, f"belongs to {nomad.name}/wanted"),
        ("kill", "default/web", wanted, "does not serve the namespace default"),
        ("kill", f"{nomad.name}/wanted", "../jobs", "not an allocation's id"),
        ("release", f"{nomad.name}/wanted", wanted, "no call that starts"),
        ("reap", f"{nomad.name}/wanted", None, "no call for reap"),
    ]:
        ack = await scene.log.ask(action, job=job, task=task)
        assert ack["result"] == "refused" and reason in ack["message"], ack
    assert (await scene.log.ask("kill", job=f"{nomad.name}/wanted", task=str(uuid.uuid4())))[
        "result"
    ] == "done"
    assert nomad.allocation(wanted)["DesiredStatus"] == "run"
    # The bridge started after the stop, so it had to ask for the job's times.
    assert scene.log.find("job", job=f"{nomad.name}/slow")[-1]["policy"]["exit_grace"] == 25


async def test_a_new_namespace_and_a_collected_node_are_seen(nomad, scene):
    bridge = await scene.bridge("nomad", "--observe-only", env=nomad.reader)
    later = Namespace(nomad.cluster)
    [allocation] = await later.run("web", node="client-1")
    await scene.log.heard("status", task=allocation, state="running")
    later.request("DELETE", "job/web", purge="true")

    with nomad.frozen("client-2"):
        down = await scene.log.heard("node", state="down")

        def collected():
            nomad.request("PUT", "system/gc")
            return len(nomad.request("GET", "nodes")) == 1

        await eventually(collected, "Nomad to collect the node")
        await scene.log.heard("node", node=down["node"], state="gone")
    assert "WARNING" not in bridge.stderr
    assert len(scene.log.find("sync")[-1]["bridge"]["ids"]) == 1


async def test_check_names_wrong_counts_but_not_what_nomad_is_working_on(nomad, scene, trueup):
    async def check(patience=0):
        process = await trueup.run(
            "check", "nomad", "-n", nomad.name, "--json", "--patience", patience, env=nomad.reader
        )
        problems = json.loads(process.stdout)["problems"]
        assert "too few" not in process.stdout, "it has listed them all"
        assert process.returncode == bool(problems)
        return [(each["kind"], each["job"].removeprefix(f"{nomad.name}/")) for each in problems]

    def failed(job):
        return [
            each
            for each in nomad.request("GET", f"job/{job}/allocations")
            if each["ClientStatus"] == "failed"
        ]

    await nomad.run("web", 2)
    nomad.register("no-room", node="nowhere")
    failing = {"script": "exit 1", "RestartPolicy": {"Attempts": 0, "Mode": "fail"}}
    nomad.register(
        "delayed", **failing, ReschedulePolicy={"Delay": 600 * SECOND, "DelayFunction": "constant"}
    )
    await eventually(
        lambda: [each for each in failed("delayed") if each["FollowupEvalID"]], "a delayed reschedule"
    )
    assert await check() == []
    tenant = nomad.cluster.environment("tenant", f'namespace "{nomad.name}" {{ policy = "read" }}')
    anonymous = await trueup.run("check", "nomad", env=nomad.reader | {"NOMAD_TOKEN": ""})
    assert (anonymous.returncode, anonymous.stdout, "check NOMAD_TOKEN" in anonymous.stderr) == (2, "", True)
    no_nodes = await trueup.run("check", "nomad", "-n", nomad.name, env=tenant)
    assert no_nodes.stdout.startswith("healthy: read 3 jobs, 3 allocations, no nodes")

    nomad.register("given-up", **failing, ReschedulePolicy={"Attempts": 0, "Unlimited": False})
    await eventually(lambda: failed("given-up"), "a failure")
    with nomad.scheduler_paused():
        nomad.register("web", 1)
        assert await check() == [("under_count", "given-up"), ("over_count", "web")]
        assert await check("5m") == []
        await scene.bridge("nomad", "-n", nomad.name, "--observe-only", "--patience", 0, env=nomad.reader)
        await scene.log.heard("notice", job=f"{nomad.name}/web")
    assert (await scene.log.heard("notice", job=f"{nomad.name}/web", cleared=True))["kind"] == "over_count"
    await scene.log.heard("status", job=f"{nomad.name}/web", state="killed")
    assert await scene.in_an_hour() == {"over_count", "under_count"}


async def test_a_token_that_nomad_meets_with_silence_is_named(nomad, monkeypatch):
    monkeypatch.setattr(system, "REQUEST_SECONDS", 1)
    everywhere = system.Nomad(nomad.writer, [])

    async def complaint():
        async with everywhere.connect(1, 0):
            with pytest.raises(Gap) as gap:
                await everywhere.follow(None)
        # Nomad may end the first stream of a token that was only just made. A bridge then tries again.
        return "ended its event stream" not in str(gap.value) and str(gap.value)

    assert "NOMAD_TOKEN must have read-job there, or give -n" in await eventually(
        complaint, "a complaint", 20
    )


async def test_no_sync_is_sent_while_the_stream_lacks_the_newest_allocation(nomad, monkeypatch):
    watched, sink, flowing = system.Nomad(nomad.reader, [nomad.name]), Mock(), asyncio.Event()
    stream = watched._api.stream

    async def held_up(namespace):
        async for frame in stream(namespace):
            await flowing.wait()
            yield frame

    monkeypatch.setattr(watched._api, "stream", held_up)
    await nomad.run("older")
    flowing.set()
    async with watched.connect(1, 0), in_background(watched.follow(sink)):
        await eventually(lambda: sink.end_listing.called, "the listing")
        assert await watched.catch_up(sink)
        flowing.clear()
        await nomad.run("newer")
        assert not await watched.catch_up(sink)
        flowing.set()
        await eventually(lambda: watched.catch_up(sink), "the stream to catch up")


async def test_listings_are_read_page_by_page(nomad, monkeypatch):
    allocations = await nomad.run("web", 3)
    monkeypatch.setattr(api, "_PAGE_SIZE", 2)
    client = api.NomadApi(nomad.reader)
    async with client.opened():
        pages = [page async for page in client.pages("allocations", namespace=nomad.name)]
    assert [len(page) for page in pages] == [2, 1]
    assert {each["ID"] for page in pages for each in page} == set(allocations)


async def test_a_wrong_setting_gives_one_line(nomad, scene):
    attempts = [
        (cause, scene.launch("nomad", "--data-dir", number, *arguments, env=nomad.reader | variables))
        for number, (cause, arguments, variables) in enumerate([
            ("check NOMAD_TOKEN", [], {"NOMAD_TOKEN": ""}),
            ("certificate verify failed", [], {"NOMAD_CACERT": ""}),
            ("has no namespace typo", ["-n", "typo"], {}),
        ])
    ]  # fmt: skip
    for cause, bridge in attempts:
        assert await bridge.wait() == 2
        assert cause in bridge.stderr and bridge.stderr.count("\n") == 1, bridge.stderr
    assert not scene.log.find("sync")


async def test_the_dashboard_shows_an_allocation_that_runs_on_after_it_was_stopped(nomad, scene, trueup):
    [old] = await nomad.run("web", node="client-1")
    await scene.worker()
    assert (await trueup.run("enforce", "shadow", *flags(scene.connection))).returncode == 0
    await scene.bridge("nomad", "-n", nomad.name, "--patience", 0, env=nomad.reader)
    _, url = await start_dashboard(trueup, scene.connection)
    async with page_at(url) as page:
        await expect(page.locator("#totals")).to_have_text("1 wanted, 1 found, in 1 job")
        await expect(page.locator("#headline")).to_have_text("No drift")
        await expect(page.locator("#mode")).to_have_text("in shadow: not enforcing")
        await row(page, "nodes", "client-1").click()
        await expect(page.locator("#node dl")).to_contain_text("a node event says that it is up")

        with nomad.frozen("client-1"):
            nomad.request("POST", f"allocation/{old}/stop")
            await expect(row(page, "tasks", old)).to_contain_text(
                re.compile("^unwanted.*kill held by shadow")
            )
            await expect(page.locator("#headline")).to_contain_text("drifted, in 1 job")
        await expect(row(page, "tasks", old)).to_have_count(0)
        await expect(page.locator("#headline")).to_have_text("No drift")
