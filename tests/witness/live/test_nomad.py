"""Real orphans and ghosts on real Nomad, with Docker and raw_exec. The process table is the judge."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.support.programs import program
from tests.support.waiting import eventually
from tests.witness.live import image
from tests.witness.live.deployment import DEPLOY, ROUNDS, WAIT, Deployment
from tests.witness.live.nomad_node import ENVIRONMENT, NomadNode, task
from tests.witness.node import move, sleepers
from tests.witness.trees import ALLOC

pytestmark = [pytest.mark.live, pytest.mark.boxed("nomad"), pytest.mark.timeout(400 * ROUNDS)]


@pytest.fixture(scope="module")
def nomad(tmp_path_factory):
    return NomadNode(tmp_path_factory.mktemp("nomad"))


@pytest.fixture
async def site(nomad, connection, trueup, log):
    yield (deployment := Deployment(connection, trueup, log, "nomad", ENVIRONMENT))
    await deployment.show()


async def running(nomad, job, number, count=2):
    """Wait for the job's processes and its records, and return its allocations."""
    await eventually(lambda: len(sleepers(number)) == count, f"{count} of sleep {number}", WAIT)
    return await eventually(lambda: len(found := nomad.allocations(job)) == count and found, f"{job} to run")


async def ended(*numbers):
    await eventually(lambda: not any(map(sleepers, numbers)), f"sleep {numbers} to end", WAIT)


async def test_under_healthy_churn_nothing_is_killed_or_reported(nomad, site, node):
    await site.start(patience=8, apply={"bridge", "witness"})
    nomad.run_both("steady", 9100)
    nomad.run(
        "forks", [task("raw_exec", "(setsid sleep 9101 &); (env -i setsid sleep 9101 &); exec sleep 9101")]
    )
    before, after = ({"Lifecycle": {"Hook": hook}} for hook in ("prestart", "poststop"))
    # Nomad did not start this one, though it has a task's environment.
    nomad.docker(
        "run", "-d", "--network=none", "-e", f"NOMAD_ALLOC_ID={ALLOC}", image.NAME, "/bin/sleep", "9102"
    )
    await running(nomad, "steady", 9100)
    await eventually(lambda: len(sleepers(9101)) == 3 and sleepers(9102), "the bystanders")
    steady = [sleepers(number) for number in (9100, 9101, 9102)]

    for turn in range(ROUNDS):
        nomad.run_both("web", 9103)
        nomad.run(
            f"batch-{turn}", [task("raw_exec", "sleep 1")], [task("docker", "/bin/sleep 1")], kind="batch"
        )
        hooks = [
            task("raw_exec", "sleep 1", "before", **before),
            task("raw_exec", "sleep 12", "after", **after),
        ]
        nomad.run("hooks", [task("raw_exec", "exec sleep 9105"), *hooks])
        await site.restart("witness", crash=turn % 2 == 0)
        allocations, old = await running(nomad, "web", 9103), set(sleepers(9103))
        await running(nomad, "hooks", 9105, 1)
        nomad.stop("hooks")
        for each in allocations:
            nomad.request("POST", f"client/allocation/{each}/restart", {})
        await eventually(lambda old=old: len(set(sleepers(9103)) - old) == 2, "the tasks to restart", WAIT)
        nomad.run_both("web", 9104)
        await site.restart("run", crash=turn % 2 == 1)
        await running(nomad, "web", 9104)
        nomad.stop("web", purge=turn % 2 == 0)
        await ended(9103, 9104)
        # Nomad's buffer of events still has the purged allocations running.
        await site.restart("bridge", crash=turn % 2 == 1)
        await ended(9105, 12)

    # Once this is killed, every wait that began before it is over.
    canary = node.start("sleep", "9109", NOMAD_ALLOC_ID=ALLOC, NOMAD_NAMESPACE="team")
    move(canary.pid, f"/nomad/{ALLOC}.main")
    await ended(9109)
    assert await site.subjects() == {ALLOC}
    assert [sleepers(number) for number in (9100, 9101, 9102)] == steady
    assert (await site.check_here()).returncode == 0
    nomad.stop("forks")
    nomad.stop("steady")
    await ended(9100, 9101)


async def test_another_schedulers_containers_are_known_by_their_labels(nomad, trueup):
    run = ["run", "-d", "--rm", "--network=none", "-l", "app=shop", "-l", "unit=shop-1", image.NAME]
    container = nomad.docker(*run, text=True).stdout.strip()
    labels = ["--job-label", "app", "--task-label", "unit"]
    shown = await trueup.run("witness", "custom", *labels, "--once", "--json", env=ENVIRONMENT)
    [seen] = json.loads(shown.stdout)["tasks"]
    assert (seen["job"], seen["task"], seen["copies"][0]["id"]) == ("shop", "shop-1", container)


async def test_a_copy_left_by_a_dead_executor_is_killed_and_ghosts_are_named(nomad, site):
    nomad.run("twice", [task("raw_exec", "exec sleep 9110")])
    nomad.run_both("ghost", 9111)
    [twice], ghosts = await running(nomad, "twice", 9110, 1), await running(nomad, "ghost", 9111)
    [old] = sleepers(9110)
    psutil.Process(old).parent().kill()
    await eventually(lambda: len(sleepers(9110)) == 2, "Nomad to start a second copy")
    [new] = set(sleepers(9110)) - {old}
    # An executor or a shim that is frozen does not notice that its task has ended.
    frozen = [psutil.Process(pid).parent() for pid in sleepers(9111)]
    for parent in frozen:
        parent.suspend()
    for pid in sleepers(9111):
        os.kill(pid, signal.SIGKILL)

    await site.start(patience=2, apply={"witness"})
    await site.named("ghost", *ghosts)
    await site.named("duplicate", twice)
    await eventually(lambda: old not in sleepers(9110), "the old copy to be killed")
    assert sleepers(9110) == [new]
    assert await site.subjects() == {twice, *ghosts}

    for parent in frozen:
        parent.resume()
    await running(nomad, "ghost", 9111)
    nomad.stop("twice")
    nomad.stop("ghost")
    await ended(9110, 9111)


async def test_the_system_job_kills_another_users_orphan(nomad, site, node, tmp_path):
    await site.start(patience=2, apply=set(), beside=["bridge"])
    variables = ["-var=apply=true", f"-var=program={Path(sys.executable).with_name('trueup')}"]
    parse = [program("nomad"), "job", "run", "-output", *variables, DEPLOY / "nomad" / "witness.nomad.hcl"]
    job = json.loads(subprocess.run(parse, env=ENVIRONMENT, capture_output=True, check=True).stdout)
    (tmp_path / "kafka.properties").write_text(f"bootstrap.servers={site.connection.brokers}")
    job["Job"]["TaskGroups"][0]["Tasks"][0]["Env"] |= {
        "TRUEUP_KAFKA_CONFIG": str(tmp_path / "kafka.properties"),
        "TRUEUP_NODE_KEY": str(await site.add_key(nomad.name, tmp_path)),
        "TRUEUP_PREFIX": site.connection.prefix,
    }
    marks = {"NOMAD_ALLOC_ID": ALLOC, "NOMAD_NAMESPACE": "team", "NOMAD_JOB_ID": "gone"}
    orphan = node.start("setpriv", "--reuid=65534", "sleep", "9115", cgroup=f"/nomad/{ALLOC}.main", **marks)

    nomad.request("POST", "jobs", job)

    await eventually(lambda: orphan.poll() == -signal.SIGTERM, "the orphan to be killed", WAIT)
    assert await site.subjects() == {ALLOC}
    assert {each["job"] for each in await site.corrections()} == {"team/gone"}
    nomad.stop("trueup-witness")


async def test_what_a_client_forgets_is_named_and_with_apply_killed(nomad, site):
    numbers = {"purged": 9120, "stopped": 9121, "wiped": 9122}
    for job, number in numbers.items():
        nomad.run_both(job, number)
    ids = {job: await running(nomad, job, number) for job, number in numbers.items()}
    nomad.kill_client()
    nomad.stop("purged", purge=True)
    nomad.lose_state()
    nomad.start_client()
    nomad.stop("stopped")
    await eventually(
        lambda: len(nomad.allocations("stopped", "complete")) == 2, "Nomad to call them complete", 120
    )
    orphans = {*ids["purged"], *ids["stopped"]}

    async def check_names_them():
        problems = json.loads((await site.check_here("--json")).stdout)["problems"]
        return {each["task"] for each in problems if each["kind"] == "orphan"} == orphans

    await eventually(check_names_them, "check --here to name the orphans", WAIT)
    shown = await site.check_here()
    print(shown.stdout)
    assert shown.returncode == 1 and shown.stdout.count("no record of it") == 2
    assert all(f"(pid {pid}, " in shown.stdout for pid in (*sleepers(9120), *sleepers(9121)))

    # trueup starts only now, so it has never had the purged job's records.
    await site.start(patience=2, apply=set())
    await site.named("orphan", *orphans)
    assert [len(sleepers(number)) for number in numbers.values()] == [2, 2, 2]
    wanted = sleepers(9122)
    site.apply = {"witness"}
    await site.restart("witness")
    await ended(9120, 9121)
    assert sleepers(9122) == wanted

    nomad.kill_client()
    nomad.wipe()
    nomad.start_client()
    await site.log.heard("inventory", node=nomad.name, witness=True)
    await eventually(lambda: not set(wanted) & set(sleepers(9122)), "the old node's tasks to be killed", WAIT)
    await site.named("orphan", *ids["wiped"])
    assert not set(await running(nomad, "wiped", 9122)) & await site.subjects()
