"""The bridge against a real Kubernetes API server and controllers, with the rights that the docs list."""

import json
import shutil
import signal
import sys
import time

import pytest
import yaml
from aiohttp import web

from tests.bridges.live.kubelets import LEASES, SECRET, Kubelets, pod_spec, timestamp
from tests.bridges.live.proxy import Proxy
from tests.bridges.live.scene import documented, listed
from tests.support.commands import command, in_background
from tests.support.kubernetes import ApiServer
from tests.support.waiting import eventually
from trueup.bridges.kubernetes import api
from trueup.bridges.kubernetes.kubeconfig import Kubeconfig
from trueup.bridges.kubernetes.records import OUT_OF_SERVICE
from trueup.bridges.kubernetes.system import Kubernetes
from trueup.bridges.sdk.live import Gap, Refused
from trueup.client import TrueupError

pytestmark = pytest.mark.live


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with ApiServer(tmp_path_factory.mktemp("kubernetes")) as running:
        roles = yaml.safe_load_all(*documented("bridges-kubernetes.md", "yaml"))
        users = ["observer", "reader", "writer"]
        for number, role in enumerate(roles):
            running.create(role)
            subjects = [{"kind": "User", "name": user} for user in users[number:]]
            reference = {"kind": "ClusterRole", "name": role["metadata"]["name"]}
            binding = {"kind": "ClusterRoleBinding", "subjects": subjects, "roleRef": reference}
            running.create(binding | {"apiVersion": role["apiVersion"], "metadata": role["metadata"]})
        yield running


@pytest.fixture
def cluster(server):
    kubelets = Kubelets(server)
    yield kubelets
    kubelets.clear()


@pytest.fixture
async def proxy(server):
    async with Proxy(server).running() as running:
        yield running


def write_kubeconfig(path, current, user, **servers):
    """Each server gets a context of its own name."""
    settings = {"current-context": current, "users": [{"name": path.name, "user": user}]}
    settings["clusters"] = [{"name": name, "cluster": {"server": url}} for name, url in servers.items()]
    settings["contexts"] = [
        {"name": name, "context": {"cluster": name, "user": path.name}} for name in servers
    ]
    path.write_text(json.dumps(settings))
    return path


def client_for(server, user):
    return api.KubernetesApi(Kubeconfig(str(server.kubeconfig(user)), None))


def as_user(cluster, user):
    return "kubernetes", "--kubeconfig", cluster.api.kubeconfig(user), "-n", cluster.namespace


async def test_scaling_and_updating_call_for_nothing(server, cluster, scene):
    controllers = server.start_controllers("deployment", "replicaset")
    node, seen = cluster.add_node(), set()
    await scene.bridge("kubernetes", "--observe-only", env={"KUBECONFIG": str(server.kubeconfig("observer"))})
    for replicas, version in ((2, 0), (4, 0), (2, 0), (2, 1)):
        seen |= await cluster.deploy(node, replicas, version)
    controllers.kill()
    await scene.synced()

    running = [
        event for event in scene.log.find("status", state="running") if cluster.namespace in event["job"]
    ]
    assert {event["task"].partition("/")[0] for event in running} == seen
    assert len(seen) == 6
    assert await scene.in_an_hour() == set()
    assert SECRET not in str(scene.log.events)


async def test_pods_on_a_lost_node_are_deleted_only_once_it_is_proved_gone(server, cluster, scene):
    timing = ["--node-monitor-period=500ms", "--node-monitor-grace-period=3s"]
    controllers = server.start_controllers("node-lifecycle-controller", flags=timing)
    node = cluster.add_node()
    stuck, patient, wanted = (cluster.run_pod(name, node) for name in ("stuck", "patient", "wanted"))
    await scene.worker()
    bridge = await scene.bridge(*as_user(cluster, "writer"), "--apply", "--patience", 1)
    cluster.delete("stuck", grace=1)
    cluster.delete("patient", grace=3600)
    # Nothing renews its lease, and the real controller notices.
    await scene.log.heard("node", node=node, state="unknown")
    controllers.kill()

    line = await scene.printed(bridge, action="kill", result="refused", **stuck)
    await scene.log.heard("ack", command=line["id"], result="refused")
    assert "could leave it running unseen" in line["detail"]
    assert {each["task"] for each in await scene.corrections()} == {stuck["task"]}
    assert cluster.names() == {"stuck", "patient", "wanted"}

    cluster.take_out_of_service(node)
    for action, pod in (("finalize", stuck), ("cancel", patient), ("cancel", wanted)):
        line = await scene.printed(bridge, action=action, result="done", **pod)
        await scene.log.heard("ack", command=line["id"], result="done")
    assert cluster.names() == set()


async def test_by_default_it_only_says_what_it_would_do(server, cluster, scene):
    node = cluster.add_node()
    pod = cluster.run_pod("web", node)
    cluster.take_out_of_service(node)
    sent = command("cancel", **pod)
    await scene.log.write(command("cancel", lifetime=-1, **pod), sent, command("probe", **pod))
    observing = await scene.bridge(*as_user(cluster, "observer"), "--observe-only", "--data-dir", "other")
    bridge = scene.launch(*as_user(cluster, "reader"))

    await scene.log.heard("status", times=3, state="lost", **pod)
    heading, answer = bridge.stdout.splitlines()
    assert sent.id in heading
    assert answer.startswith("    would: mark it Failed")
    assert answer.endswith(f"DELETE {cluster.pods}/web with no grace period, if it is unchanged")
    assert cluster.names() == {"web"}
    assert not scene.log.find("ack")
    assert observing.stdout == ""


async def test_a_forced_delete_is_refused_on_any_doubt(server, cluster):
    nodes = ready, silent, deleted, leaseless, unseen, off, gone = [cluster.add_node() for _ in range(7)]
    pods = {node: cluster.run_pod(node, node) for node in nodes}
    tolerant = cluster.run_pod("tolerant", off, {"tolerations": [{"operator": "Exists"}]})
    owner = {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "logs", "uid": "1", "controller": True}
    daemon = cluster.run_pod("daemon", off, ownerReferences=[owner])
    cluster.take_out_of_service(off)
    held = cluster.run_pod("held", gone, finalizers=["example.com/volume"])
    cluster.delete("held", grace=0)
    for node in (silent, gone):
        cluster.set_ready(node, "Unknown")
    server.request(
        "PATCH",
        f"/api/v1/nodes/{ready}",
        {"spec": {"taints": [{"key": OUT_OF_SERVICE, "effect": "NoSchedule"}]}},
    )
    for node in (ready, silent, unseen):
        cluster.renew(node, ago=60)
    server.request("DELETE", f"/api/v1/nodes/{unseen}")

    system = Kubernetes(client_for(server, "writer"), [cluster.namespace])
    async with listed(system):
        for node in (deleted, leaseless, gone):
            server.request("DELETE", f"/api/v1/nodes/{node}")
        # As the garbage collector does, since a Node owns its Lease.
        for node in (leaseless, gone):
            server.request("DELETE", f"{LEASES}/{node}")
        for pod, reason in [
            (pods[ready], "is ready"),
            (pods[silent], "is not proved gone"),
            (pods[deleted], "still renewing its lease"),
            (pods[leaseless], "was still reporting when the node was last seen"),
            (pods[unseen], "has never seen"),
            (tolerant, f"it tolerates {OUT_OF_SERVICE}"),
            (daemon, "it belongs to a DaemonSet"),
            (held, "example.com/volume"),
            ({"job": "default/Pod/web", "task": "web/1"}, "does not serve the namespace default"),
            (pods[gone] | {"task": "../1"}, "not a pod's name and uid"),
        ]:
            with pytest.raises(Refused, match=reason):
                await system.plan(command("kill", force=True, **pod))

        # A pod of the same name takes its place between the check and the call.
        plan = await system.plan(command("cancel", **pods[gone]))
        cluster.delete(gone, grace=0)
        cluster.run_pod(gone, ready)
        with pytest.raises(Refused, match="changed while it was being checked"):
            await plan.call()
        assert (await system.plan(command("cancel", **pods[gone]))).call is None
    assert cluster.names() == {*nodes, "held", "tolerant", "daemon"}
    assert "Failed" not in [pod["status"]["phase"] for pod in server.request("GET", cluster.pods)["items"]]


async def test_a_job_retries_a_pod_that_was_deleted_with_its_node(server, cluster, proxy, tmp_path):
    controllers, node = server.start_controllers("job"), cluster.add_node()
    retry_disruptions = {"rules": [{"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}]}
    template = {"spec": pod_spec(nodeName=node, restartPolicy="Never")}
    spec = {"backoffLimit": 0, "podFailurePolicy": retry_disruptions, "template": template}
    server.create(
        {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "j"}, "spec": spec}, cluster.namespace
    )
    [pod] = await eventually(lambda: server.request("GET", cluster.pods)["items"], "the Job's pod")
    name, bare = pod["metadata"]["name"], cluster.run_pod("bare", node)
    cluster.set_phase(name, "Running")
    cluster.take_out_of_service(node)
    cancel = command("cancel", job=f"{cluster.namespace}/Job/j", task=f"{name}/{pod['metadata']['uid']}")

    kubeconfig = write_kubeconfig(tmp_path / "config", "a", {"token": "writer"}, a=proxy.url)
    system = Kubernetes(api.KubernetesApi(Kubeconfig(str(kubeconfig), None)), [])
    async with listed(system):
        # A role that may delete, but not patch.
        proxy.intercept = lambda request: web.Response(status=403) if request.method == "PATCH" else None
        with pytest.raises(TrueupError, match="patch pods/status"):
            await (await system.plan(cancel)).call()
        await (await system.plan(command("cancel", **bare))).call()
        assert cluster.names() == {name}

        proxy.intercept = lambda request: None
        await (await system.plan(cancel)).call()
    await eventually(lambda: cluster.names() and name not in cluster.names(), "the Job's next pod")
    controllers.kill()
    assert not server.request("GET", f"/apis/batch/v1/namespaces/{cluster.namespace}/jobs/j")["status"].get(
        "failed"
    )


async def test_a_node_that_a_proxy_hides_is_not_gone(server, cluster, scene, proxy, tmp_path):
    node = cluster.add_node()
    pod = cluster.run_pod("web", node)
    no_nodes = {
        "kind": "NodeList",
        "items": [],
        "metadata": server.request("GET", "/api/v1/nodes")["metadata"],
    }
    answers = {"text": "404 page not found"}

    def hide(request):
        if request.path == "/api/v1/nodes" and "watch" not in request.query:
            return web.json_response(no_nodes)
        return web.Response(status=404, **answers) if node in request.path else None

    proxy.intercept = hide
    kubeconfig = write_kubeconfig(tmp_path / "config", "a", {"token": "writer"}, a=proxy.url)
    system = Kubernetes(api.KubernetesApi(Kubeconfig(str(kubeconfig), None)), [cluster.namespace])
    async with listed(system) as translation:
        translation.advance(10**13)
        assert not [event for event in translation.take_events() if event.type == "node"]
        with pytest.raises(Gap, match="answered 404: 404 page not found"):
            await system.plan(command("cancel", **pod))
        answers["text"] = json.dumps({"kind": "Status", "reason": "NotFound", "details": {"name": node}})
        with pytest.raises(Refused, match="has never seen"):
            await system.plan(command("cancel", **pod))


PLUGIN = """
import json, pathlib, sys
print("Please log in", file=sys.stderr)
print(json.dumps({"kind": "ExecCredential", "status": {"token": pathlib.Path(sys.argv[1]).read_text()}}))
"""


async def test_throttling_and_an_expired_token_cost_no_listing(cluster, scene, proxy, tmp_path):
    (token := tmp_path / "token").write_text("first")
    plugin = {"apiVersion": "client.authentication.k8s.io/v1", "command": sys.executable}
    user = {"exec": plugin | {"args": ["-c", PLUGIN, str(token)]}}
    proxy.tokens = {"first": "observer"}
    kubeconfig = write_kubeconfig(tmp_path / "config", "a", user, a=proxy.url)
    bridge = await scene.bridge(
        "kubernetes", "--observe-only", "--kubeconfig", kubeconfig, "-n", cluster.namespace
    )
    await scene.synced()
    assert bridge.stderr.count("Please log in") == 1

    refusals = []

    def throttle(request):
        if request.path == cluster.pods and len(refusals) < 2:
            refusals.append((time.monotonic(), len(scene.log.find("sync"))))
            return web.Response(status=429, headers={"Retry-After": "5" if len(refusals) == 1 else "0"})
        return None

    proxy.intercept, proxy.tokens = throttle, {"second": "observer"}
    token.write_text("second")
    proxy.end_watches()
    await eventually(lambda: refusals, "a 429")
    await scene.log.heard("status", **cluster.run_pod("web", "node"))
    await scene.synced()

    (first, syncs_before), (second, syncs_after) = refusals
    assert second - first >= 5
    assert syncs_after - syncs_before <= 1, "no sync while a watch is closed"
    assert bridge.stderr.count("Please log in") == 2
    assert proxy.requests.count(f"{cluster.pods}?limit=500") == 1
    assert "WARNING" not in bridge.stderr


async def test_the_cluster_is_chosen_once_and_a_prefix_serves_only_one(
    server, cluster, scene, proxy, tmp_path
):
    async with Proxy(server).running() as other:
        another_id = {"metadata": {"uid": "another"}}
        other.intercept = lambda request: (
            web.json_response(another_id) if "kube-system" in request.path else None
        )
        user = {"token": "observer"}
        first = write_kubeconfig(tmp_path / "first", "a", user, a=proxy.url)
        second = write_kubeconfig(tmp_path / "second", "b", user, b=other.url)
        arguments, variables = ("kubernetes", "--observe-only"), {"KUBECONFIG": f"{first}:{second}"}
        bridge = await scene.bridge(*arguments, env=variables)
        await scene.synced()

        write_kubeconfig(first, "b", user, a=other.url)
        proxy.intercept = lambda request: web.Response(status=502)
        await bridge.logged("will list again")
        proxy.intercept = lambda request: None
        await bridge.logged("Following", times=2)
        assert other.requests == []
        assert await bridge.stop() == 0

        epochs = {event["epoch"] for event in scene.log.find("sync")}
        for refused in [
            scene.launch(*arguments, "--data-dir", name, env=variables) for name in ("trueup-data", "new")
        ]:
            assert await refused.wait() == 2
            assert f"belongs to kubernetes at {proxy.url}" in refused.stderr
        assert {event["epoch"] for event in scene.log.find("sync")} == epochs

        # The same cluster at another address is taken, and another one only on request.
        direct = await scene.bridge(*arguments, "--kubeconfig", server.kubeconfig("observer"))
        assert await direct.stop() == 0
        await scene.bridge(*arguments, "--take-over", env=variables)


async def test_check_and_the_bridge_name_what_the_rules_cannot_see(
    server, cluster, scene, trueup, proxy, tmp_path
):
    node = cluster.add_node()
    cluster.run_pod("healthy", node)
    cluster.run_pod("leaving", node)
    cluster.delete("leaving", grace=3600)
    check = "check", *as_user(cluster, "observer"), "--json", "--patience"
    healthy = await trueup.run(*check, 0)
    assert (healthy.returncode, json.loads(healthy.stdout)["read"]["pod"]) == (0, 2)

    held = cluster.run_pod("held", node, finalizers=["example.com/volume"])
    cluster.set_phase("held", "Succeeded")
    cluster.delete("held", grace=30)
    containers = [{"name": name, "image": "example.invalid/app"} for name in ("main", "proxy")]
    half = cluster.run_pod("half", node, {"restartPolicy": "Never", "containers": containers})
    states = {
        "main": {"terminated": {"exitCode": 3, "finishedAt": timestamp(ago=600)}},
        "proxy": {"running": {}},
    }
    statuses = [{"name": name, "state": state} for name, state in states.items()]
    server.request("PATCH", f"{cluster.pods}/half/status", {"status": {"containerStatuses": statuses}})
    for patience, kinds in (("5m", ["half_dead"]), (0, ["half_dead", "finalizer_held"])):
        drifted = await trueup.run(*check, patience)
        assert (drifted.returncode, [each["kind"] for each in json.loads(drifted.stdout)["problems"]]) == (
            1,
            kinds,
        )

    proxy.intercept = lambda request: web.Response(status=403) if "nodes" in request.path else None
    tenant = write_kubeconfig(tmp_path / "config", "a", {"token": "observer"}, a=proxy.url)
    pods_only = await trueup.run("check", "kubernetes", "--kubeconfig", tenant, "-n", cluster.namespace)
    assert f"1 problem: read 4 pods, no nodes from Kubernetes at {proxy.url}" in pods_only.stdout

    await scene.worker()
    await scene.bridge(*as_user(cluster, "observer"), "--observe-only", "--patience", 1)
    await scene.found(kind="half_dead", **half)
    assert (
        "example.com/volume; it ended Succeeded" in (await scene.found(kind="finalizer_held", **held))["why"]
    )
    server.request("PATCH", f"{cluster.pods}/held", {"metadata": {"finalizers": None}})
    await scene.log.heard("notice", cleared=True, **held)
    assert await scene.corrections() == []


async def test_it_lists_afresh_after_a_restart_or_an_expired_watch(server, cluster, scene):
    node, leaving = cluster.add_node(), cluster.add_node()
    kept = cluster.run_pod("kept", node)
    cluster.run_pod("removed", leaving)
    late = cluster.run_pod("late", node)
    neighbour = Kubelets(server)
    neighbour.run_pod("web", node)
    old_version = server.request("GET", cluster.pods)["metadata"]["resourceVersion"]
    bridge = await scene.bridge(*as_user(cluster, "reader"))
    first = await scene.synced()
    assert await bridge.stop() == 0

    cluster.delete("removed", grace=0)
    server.request("DELETE", f"/api/v1/nodes/{leaving}")
    bridge = await scene.bridge(*as_user(cluster, "reader"))
    second = await scene.synced()

    bridge.signal(signal.SIGSTOP)
    server.restart()
    cluster.delete("late", grace=0)
    bridge.signal(signal.SIGCONT)
    await bridge.logged("Following", times=2)
    third = await scene.synced()

    neighbour.clear()
    assert neighbour.namespace not in str(scene.log.events)
    assert first < second < third
    assert [event["epoch"] for event in scene.log.find("intent", **kept)] == [first, second, third]
    assert scene.log.find("status", **late)[-1]["state"] == "lost"
    assert scene.log.find("node", node=leaving)[-1]["state"] == "gone"
    assert await scene.in_an_hour() == {"node_down"}

    client = client_for(server, "observer")
    async with client.opened():
        with pytest.raises(Gap, match="too old resource version"):
            await anext(client.watch(cluster.pods, old_version))


async def test_a_watch_that_ends_in_good_order_goes_on_where_it_stopped(server, cluster, monkeypatch):
    monkeypatch.setattr(api, "_WATCH_SECONDS", 1)
    version = server.request("GET", cluster.pods)["metadata"]["resourceVersion"]
    client, changes = client_for(server, "observer"), []

    async def follow():
        async for event in client.watch(cluster.pods, version):
            changes.append((event["type"], event["object"]["metadata"].get("name")))

    requests = []
    async with client.opened():
        request = client._request
        monkeypatch.setattr(client, "_request", lambda *a, **k: requests.append(a) or request(*a, **k))
        async with in_background(follow()):
            cluster.run_pod("before", "node")
            await eventually(lambda: len(requests) > 1, "a second watch")
            cluster.run_pod("after", "node")
            await eventually(lambda: ("MODIFIED", "after") in changes, "the second pod")
    assert [change for change in changes if change[0] != "BOOKMARK"] == [
        (kind, name) for name in ("before", "after") for kind in ("ADDED", "MODIFIED")
    ]


async def test_in_a_pod_it_uses_its_account_and_lists_page_by_page(server, cluster, tmp_path, monkeypatch):
    for name in "abc":
        cluster.run_pod(name, "node")
    (tmp_path / "token").write_text("observer")
    shutil.copy(server.certificate, tmp_path / "ca.crt")
    variables = {"HOME": tmp_path, "KUBECONFIG": "", "KUBERNETES_SERVICE_HOST": "127.0.0.1"}
    for name, value in (variables | {"KUBERNETES_SERVICE_PORT": server.url.rpartition(":")[2]}).items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.setattr(api, "_PAGE_SIZE", 2)

    client = api.KubernetesApi(Kubeconfig(None, None, account=tmp_path))
    async with client.opened():
        pages = [
            [pod["metadata"]["name"] for pod in page["items"]] async for page in client.pages(cluster.pods)
        ]
        with pytest.raises(Gap, match=r'403: .*"observer" cannot list resource "secrets"'):
            await client.get(api.path_of("secrets"))
    assert pages == [["a", "b"], ["c"]]
