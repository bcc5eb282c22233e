"""Plays Kubernetes's scheduler and kubelets, one step at a time, for the pods of one namespace."""

import uuid
from datetime import UTC, datetime, timedelta

from tests.support.waiting import eventually

SECRET = "hunter2-not-for-kafka"
LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"


def timestamp(ago=0):
    return (datetime.now(UTC) - timedelta(seconds=ago)).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def pod_spec(**more):
    container = {"name": "main", "image": "example.invalid/app", "env": [{"name": "TOKEN", "value": SECRET}]}
    return {"containers": [container]} | more


class Kubelets:
    def __init__(self, api):
        self.api, self.namespace = api, f"n{uuid.uuid4().hex[:8]}"
        self.pods = f"/api/v1/namespaces/{self.namespace}/pods"
        self._nodes = []
        api.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": self.namespace}})

    def clear(self):
        for node in self._nodes:
            self.api.send("DELETE", f"/api/v1/nodes/{node}")
        self.api.request("DELETE", f"/apis/apps/v1/namespaces/{self.namespace}/deployments")
        self.api.request("DELETE", f"/apis/apps/v1/namespaces/{self.namespace}/replicasets")
        self.api.request(
            "DELETE", f"/apis/batch/v1/namespaces/{self.namespace}/jobs", propagationPolicy="Background"
        )
        for name in self.names():
            self.api.send("PATCH", f"{self.pods}/{name}", {"metadata": {"finalizers": None}})
        self.api.request("DELETE", self.pods, gracePeriodSeconds=0)

    def add_node(self):
        name = f"{self.namespace}-node{len(self._nodes)}"
        self._nodes.append(name)
        self.api.create(
            {"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}, "status": _ready("True")}
        )
        lease = {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": name}}
        self.api.create(lease, "kube-node-lease")
        self.renew(name)
        return name

    def renew(self, node, ago=0):
        self.api.request(
            "PATCH", f"{LEASES}/{node}", {"spec": {"renewTime": timestamp(ago), "leaseDurationSeconds": 40}}
        )

    def set_ready(self, node, status):
        self.api.request("PATCH", f"/api/v1/nodes/{node}/status", {"status": _ready(status)})

    def take_out_of_service(self, node):
        self.set_ready(node, "Unknown")
        self.renew(node, ago=60)
        taints = [{"key": "node.kubernetes.io/out-of-service", "effect": "NoExecute"}]
        self.api.request("PATCH", f"/api/v1/nodes/{node}", {"spec": {"taints": taints}})

    def run_pod(self, name, node, spec=(), **metadata):
        """Returns the names that trueup knows it by."""
        manifest = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name} | metadata}
        pod = self.api.create(manifest | {"spec": pod_spec(nodeName=node, **dict(spec))}, self.namespace)
        self.set_phase(name, "Running")
        return {"job": f"{self.namespace}/Pod/{name}", "task": f"{name}/{pod['metadata']['uid']}"}

    def set_phase(self, name, phase):
        self.api.send("PATCH", f"{self.pods}/{name}/status", {"status": {"phase": phase} | _ready("True")})

    def delete(self, name, grace):
        self.api.send("DELETE", f"{self.pods}/{name}", gracePeriodSeconds=grace)

    def names(self):
        return {pod["metadata"]["name"] for pod in self.api.request("GET", self.pods)["items"]}

    async def deploy(self, node, replicas, version):
        """Apply a Deployment, and start and stop its pods until the real controllers have what they want."""
        labels = {"app": "web", "version": str(version)}
        template = {"metadata": {"labels": labels}, "spec": pod_spec()}
        spec = {"replicas": replicas, "selector": {"matchLabels": {"app": "web"}}, "template": template}
        path = f"/apis/apps/v1/namespaces/{self.namespace}/deployments/web"
        if not self.api.send("PATCH", path, {"spec": spec}).ok:
            manifest = {
                "apiVersion": "apps/v1",
                "kind": "Deployment",
                "metadata": {"name": "web"},
                "spec": spec,
            }
            self.api.create(manifest, self.namespace)

        def settled():
            pods = self.api.request("GET", self.pods)["items"]
            busy = [self._step(pod, node) for pod in pods]
            current = [pod for pod in pods if labels.items() <= pod["metadata"]["labels"].items()]
            return not any(busy) and len(current) == len(pods) == replicas and self.names()

        return await eventually(settled, f"{replicas} pods of version {version}")

    def _step(self, pod, node):
        name = pod["metadata"]["name"]
        if "deletionTimestamp" in pod["metadata"]:
            self.set_phase(name, "Succeeded")
            self.delete(name, grace=0)
        elif "nodeName" not in pod["spec"]:
            self.api.send(
                "POST", f"{self.pods}/{name}/binding", {"metadata": {"name": name}, "target": {"name": node}}
            )
        elif pod["status"]["phase"] == "Pending":
            self.set_phase(name, "Running")
        else:
            return False
        return True


def _ready(status):
    return {"conditions": [{"type": "Ready", "status": status, "lastTransitionTime": timestamp()}]}
