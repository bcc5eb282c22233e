"""Time `trueup check kubernetes` on a large cluster: from kubectl's JSON, or with --live from a real API server.

Run it from the repository's root, as `python -m benchmarks.checking`.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from base64 import b64encode
from datetime import UTC, datetime, timedelta
from pathlib import Path

import click
import orjson
import requests

from tests.support.kubernetes import ApiServer

PODS_A_NODE, PODS_A_JOB, ONE_STUCK_IN = 50, 10, 500
# The most operations that etcd takes in one transaction.
ETCD_BATCH = 128
NOW = datetime.now(UTC)


def ago(seconds):
    return (NOW - timedelta(seconds=seconds)).strftime("%Y-%m-%dT%H:%M:%SZ")


def node(number):
    ready = {"type": "Ready", "status": "True", "lastTransitionTime": ago(10**7)}
    metadata = {"name": f"node-{number}", "uid": f"node-{number}", "creationTimestamp": ago(10**7)}
    return {"apiVersion": "v1", "kind": "Node", "metadata": metadata, "status": {"conditions": [ready]}}


def pod(number, nodes):
    """About as large as a plain Deployment's pod. Each was made at a time of its own."""
    app, made = f"app-{number // PODS_A_JOB}", ago(86400 + 60 * number)
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": app, "uid": app, "controller": True}
    metadata = {
        "name": f"{app}-{number}",
        "namespace": "default",
        "uid": f"{number:036}",
        "creationTimestamp": made,
    }
    metadata |= {"labels": {f"label-{n}": app for n in range(5)}, "ownerReferences": [owner]}
    if number % ONE_STUCK_IN == 0:
        metadata |= {"deletionTimestamp": ago(3600), "deletionGracePeriodSeconds": 30}
    container = {
        "name": "main",
        "image": "example.invalid/app:1",
        "env": [{"name": f"SETTING_{n}", "value": "x" * 30} for n in range(10)],
        "resources": {side: {"cpu": "1", "memory": "1Gi"} for side in ("limits", "requests")},
        "volumeMounts": [{"name": f"volume-{n}", "mountPath": f"/data/{n}"} for n in range(3)],
    }
    tolerations = [
        {
            "key": f"node.kubernetes.io/{key}",
            "operator": "Exists",
            "effect": "NoExecute",
            "tolerationSeconds": 300,
        }
        for key in ("not-ready", "unreachable")
    ]
    spec = {"nodeName": f"node-{number % nodes}", "containers": [container], "tolerations": tolerations}
    spec["volumes"] = [{"name": f"volume-{n}", "configMap": {"name": app}} for n in range(3)]
    conditions = [
        {"type": kind, "status": "True", "lastProbeTime": None, "lastTransitionTime": made}
        for kind in ("PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled")
    ]
    running = {
        "name": "main",
        "ready": True,
        "containerID": "c" * 76,
        "state": {"running": {"startedAt": made}},
    }
    status = {"phase": "Running", "conditions": conditions, "containerStatuses": [running], "startTime": made}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec, "status": status}


def cluster(pods):
    nodes = max(1, pods // PODS_A_NODE)
    return [*(pod(number, nodes) for number in range(pods)), *map(node, range(nodes))]


def store(server, objects):
    """Straight into etcd: through the API it would take several minutes."""

    def put(each):
        folder = "pods/default" if each["kind"] == "Pod" else "minions"
        key, value = f"/registry/{folder}/{each['metadata']['name']}".encode(), orjson.dumps(each)
        return {"request_put": {"key": b64encode(key).decode(), "value": b64encode(value).decode()}}

    with requests.Session() as session:
        session.trust_env = False
        for start in range(0, len(objects), ETCD_BATCH):
            body = {"success": [put(each) for each in objects[start : start + ETCD_BATCH]]}
            session.post(f"{server.etcd_url}/v3/kv/txn", json=body, timeout=60).raise_for_status()


def measure(pods, *arguments):
    began = time.monotonic()
    command = [sys.executable, "-m", "trueup", "check", "kubernetes", "--json", *arguments]
    process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)
    report = json.loads(process.stdout.read())
    usage = os.wait4(process.pid, 0)[2]
    assert (report["read"]["pod"], len(report["problems"])) == (pods, len(range(0, pods, ONE_STUCK_IN))), (
        report
    )
    click.echo(
        f"{pods:,} pods: {time.monotonic() - began:.1f} s, {usage.ru_utime + usage.ru_stime:.1f} s of CPU, "
        f"{usage.ru_maxrss / 1024:.0f} MiB at most, with a load of {os.getloadavg()[0]:.1f}"
    )


@click.command(help=__doc__)
@click.option("--pods", default=50_000, type=click.IntRange(1))
@click.option("--live", is_flag=True)
def main(pods, live):
    with tempfile.TemporaryDirectory(prefix="trueup-bench-") as scratch:
        if live:
            with ApiServer(Path(scratch)) as server:
                store(server, cluster(pods))
                measure(pods, "--kubeconfig", server.kubeconfig("admin"))
        else:
            path = Path(scratch, "cluster.json")
            path.write_bytes(
                orjson.dumps({"kind": "List", "items": cluster(pods)}, option=orjson.OPT_INDENT_2)
            )
            measure(pods, path)


if __name__ == "__main__":
    main()
