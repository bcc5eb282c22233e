"""Real orphans and ghosts on a real kubelet and containerd. The process table is the judge."""

import json
import os
import signal
import sys
from pathlib import Path

import pytest
import yaml

from tests.support.kubernetes import ApiServer
from tests.support.waiting import eventually
from tests.witness.live import image
from tests.witness.live.deployment import DEPLOY, ROUNDS, WAIT, Deployment
from tests.witness.live.kubelet_node import NODE, PODS, KubeletNode, container, pod, spec
from tests.witness.node import move, sleepers
from tests.witness.trees import ONE, UID

PROGRAMS = ("etcd", "kube-apiserver", "kube-controller-manager", "kubectl", "kubelet", "openssl")
pytestmark = [pytest.mark.live, pytest.mark.boxed(*PROGRAMS), pytest.mark.timeout(400 * ROUNDS)]


@pytest.fixture(scope="module")
def kubernetes(tmp_path_factory):
    with ApiServer(tmp_path_factory.mktemp("kubernetes")) as api:
        yield KubeletNode(api)


@pytest.fixture(scope="module")
def kubeconfig(kubernetes):
    """The bridge runs with the account of its manifest, whose pod must meet the strictest Pod Security."""
    kubernetes.kubectl("create", "namespace", "trueup")
    # `warn` judges a Deployment's template, and any warning fails `kubectl`.
    kubernetes.kubectl("label", "namespace", "trueup", "pod-security.kubernetes.io/warn=restricted")
    kubernetes.kubectl("apply", "--validate=strict", "-k", DEPLOY / "kubernetes" / "bridge")
    settings = json.loads((path := kubernetes.api.kubeconfig("bridge")).read_text())
    settings["users"][0]["user"]["token"] = kubernetes.kubectl(
        "-n", "trueup", "create", "token", "trueup-bridge"
    )
    path.write_text(json.dumps(settings))
    return path


@pytest.fixture
async def site(kubeconfig, connection, trueup, log):
    environment = {"KUBECONFIG": str(kubeconfig)}
    yield (deployment := Deployment(connection, trueup, log, "kubernetes", environment))
    await deployment.show()


def sleep(number):
    return f"exec /bin/sleep {number}"


def stateful_set(name, number):
    template = {"metadata": {"labels": {"app": name}}, "spec": spec(sleep(number))}
    return {
        "apiVersion": "apps/v1",
        "kind": "StatefulSet",
        "metadata": {"name": name, "namespace": "team"},
        "spec": {"selector": {"matchLabels": {"app": name}}, "template": template},
    }


async def running(kubernetes, name, number):
    return await eventually(lambda: sleepers(number) and kubernetes.task(name), f"{name} to run", WAIT)


async def ended(*numbers):
    await eventually(lambda: not any(map(sleepers, numbers)), f"sleep {numbers} to end", WAIT)


async def test_under_healthy_churn_nothing_is_killed_or_reported(kubernetes, site, node):
    api, sets = kubernetes.api, "/apis/apps/v1/namespaces/team/statefulsets"
    await site.start(patience=8, apply={"bridge", "witness"})
    sidecar = container(sleep(9200), "sidecar") | {"restartPolicy": "Always"}
    api.create(pod("steady", sleep(9200), initContainers=[container("/bin/sleep 2", "first"), sidecar]))
    (kubernetes.static / "static.json").write_text(json.dumps(pod("static", sleep(9201))))
    api.create(pod("crashing", "/bin/sleep 1; exit 1"))
    await running(kubernetes, "steady", 9200)
    await running(kubernetes, f"static-{NODE}", 9201)
    steady = sleepers(9200), sleepers(9201)

    for turn in range(ROUNDS):
        passing = kubernetes.static / "passing.json"
        passing.write_text(json.dumps(pod("passing", sleep(9202))))
        api.create(stateful_set("web", 9203))
        api.create(pod(f"batch-{turn}", "/bin/sleep 1", restartPolicy="Never"))
        # It ignores SIGTERM, so it uses all its grace period, which is longer than the patience.
        api.create(pod("slow", sleep(9205), terminationGracePeriodSeconds=14))
        api.create(pod("forced", sleep(9206)))
        await site.restart("witness", crash=turn % 2 == 0)
        for name, number in (("slow", 9205), ("forced", 9206), ("web-0", 9203), (f"passing-{NODE}", 9202)):
            await running(kubernetes, name, number)
        kubernetes.delete("slow")
        kubernetes.delete("forced", force=True)
        api.request("PATCH", f"{sets}/web", {"spec": stateful_set("web", 9204)["spec"]})
        await site.restart("bridge", crash=turn % 2 == 1)
        passing.unlink()
        await site.restart("run", crash=turn % 2 == 1)
        await running(kubernetes, "web-0", 9204)
        api.request("DELETE", f"{sets}/web")
        kubernetes.delete("web-0")
        await ended(*range(9202, 9207))
        await eventually(lambda: not any(api.send("GET", f"{PODS}/{name}").ok for name in ("slow", "web-0")))

    # The kubelet would clear the canary away itself. Once it is killed, every wait that began before it is over.
    kubernetes.delete("crashing", force=True)
    await eventually(lambda: not any("crashing" in name for name in pods_seen(site)), "the pod to go")
    kubernetes.kubelet.signal(signal.SIGSTOP)
    os.mkdir(f"/var/log/pods/team_canary_{UID}")
    canary = node.start("sleep", "9209")
    move(canary.pid, f"/kubepods/pod{UID}/{ONE}")
    await ended(9209)
    kubernetes.kubelet.signal(signal.SIGCONT)
    assert await site.subjects() == {f"canary/{UID}"}
    assert (sleepers(9200), sleepers(9201)) == steady
    assert (await site.check_here()).returncode == 0


def pods_seen(site):
    last = {each.get("name"): each["state"] for each in site.log.find("status", witness=True)}
    return [name or "" for name, state in last.items() if state == "running"]


async def test_under_a_frozen_kubelet_deleted_pods_are_killed_and_a_ghost_is_named(kubernetes, site):
    kubernetes.api.create(stateful_set("db", 9210))
    kubernetes.api.create(pod("deleted", sleep(9211)))
    kubernetes.api.create(pod("ghost", sleep(9212)))
    pods = {"db-0": 9210, "deleted": 9211, "ghost": 9212}
    db, deleted, ghost = [await running(kubernetes, name, number) for name, number in pods.items()]
    kubernetes.kubelet.signal(signal.SIGSTOP)
    try:
        kubernetes.delete("deleted", force=True)
        os.kill(*sleepers(9212), signal.SIGKILL)

        async def check_names_them():
            problems = json.loads((await site.check_here("--json")).stdout)["problems"]
            return {(each["kind"], each["task"]) for each in problems} == {
                ("orphan", deleted),
                ("ghost", ghost),
            }

        await eventually(check_names_them, "check --here to name the orphan and the ghost", WAIT)
        # trueup has never had the first pod's record, and sees the second one's go.
        await site.start(patience=2, apply={"witness"})
        kubernetes.delete("db-0", force=True)
        await site.named("orphan", db, deleted)
        await site.named("ghost", ghost)
        await ended(9210, 9211)
    finally:
        kubernetes.kubelet.signal(signal.SIGCONT)
    assert await running(kubernetes, "db-0", 9210) != db


def with_this_python(template):
    """The image cannot be built in the box, so busybox gets this machine's Python. And there is no pod network."""
    [witness] = template["containers"]
    witness |= {"image": image.NAME, "command": [sys.executable, "-m", "trueup"]}
    wanted = {"/usr", "/lib", "/lib64", sys.base_prefix, sys.prefix, *sys.path}
    paths = [
        each for each in wanted if os.path.isdir(each) and not wanted & set(map(str, Path(each).parents))
    ]
    for number, path in enumerate(paths):
        template["volumes"].append({"name": f"python-{number}", "hostPath": {"path": path}})
        witness["volumeMounts"].append({"name": f"python-{number}", "mountPath": path, "readOnly": True})
    template["hostNetwork"] = True
    return witness


async def test_the_daemon_set_sees_itself_and_kills_another_users_orphan(kubernetes, site, tmp_path):
    api, home = kubernetes.api, "/api/v1/namespaces/trueup-witness/pods"
    await site.start(patience=2, apply=set(), beside=["bridge"])
    namespace, daemon_set = yaml.safe_load_all(
        kubernetes.kubectl("kustomize", DEPLOY / "kubernetes" / "witness")
    )
    witness = with_this_python(template := daemon_set["spec"]["template"]["spec"])
    witness["args"].append("--apply")
    witness["securityContext"]["capabilities"]["add"].append("KILL")
    witness["env"].append({"name": "TRUEUP_PREFIX", "value": site.connection.prefix})
    [key] = (each for each in template["volumes"] if each["name"] == "node-key")
    key["hostPath"]["path"] = str(await site.add_key(NODE, tmp_path))
    api.create(namespace)
    properties = f"--from-literal=kafka.properties=bootstrap.servers={site.connection.brokers}"
    kubernetes.kubectl("-n", "trueup-witness", "create", "secret", "generic", "trueup-kafka", properties)
    api.create(daemon_set)
    api.create(pod("nobody", sleep(9215), securityContext={"runAsUser": 65534}))
    [own] = [
        each["metadata"] for each in await eventually(lambda: api.request("GET", home)["items"], "its pod")
    ]
    api.request(
        "POST", f"{home}/{own['name']}/binding", {"metadata": {"name": own["name"]}, "target": {"name": NODE}}
    )
    nobody = await running(kubernetes, "nobody", 9215)

    inventory = await site.log.heard("inventory", witness=True)
    assert not inventory["partial"] and own["uid"] in {each["task"] for each in inventory["tasks"]}
    kubernetes.kubelet.signal(signal.SIGSTOP)
    try:
        kubernetes.delete("nobody", force=True)
        await ended(9215)
    finally:
        kubernetes.kubelet.signal(signal.SIGCONT)
    assert await site.subjects() == {nobody}
    api.request("DELETE", "/apis/apps/v1/namespaces/trueup-witness/daemonsets/trueup-witness")
    api.request("DELETE", f"{home}/{own['name']}")


async def test_when_containerd_loses_its_state_the_old_copies_are_killed_and_the_new_ones_stay(
    kubernetes, site
):
    kubernetes.api.create(pod("kept", sleep(9220)))
    (kubernetes.static / "fixed.json").write_text(json.dumps(pod("fixed", sleep(9221))))
    tasks = await running(kubernetes, "kept", 9220), await running(kubernetes, f"fixed-{NODE}", 9221)
    old = {*sleepers(9220), *sleepers(9221)}
    await site.start(patience=2, apply=set())

    kubernetes.lose_containerd_state()
    await site.named("duplicate", *tasks)
    new = {*sleepers(9220), *sleepers(9221)} - old
    assert [len(sleepers(number)) for number in (9220, 9221)] == [2, 2]

    site.apply = {"witness"}
    await site.restart("witness")
    await eventually(
        lambda: not old & {*sleepers(9220), *sleepers(9221)}, "the old copies to be killed", WAIT
    )
    assert {*sleepers(9220), *sleepers(9221)} == new
