"""A real kubelet on real containerd, under a real control plane. Only for use in a box.

There is no scheduler and no network plugin, so each pod names its node and uses the node's network.
"""

import json
import os
import subprocess
from pathlib import Path

from tests.support import box
from tests.support.programs import program
from tests.support.servers import Server
from tests.witness.live import image

NODE = "n1"
PODS = "/api/v1/namespaces/team/pods"
_SOCKET = "/run/containerd/containerd.sock"
# A node's address may not be a loopback one. This one is reserved for documentation, and exists only in the box.
_ADDRESS = "192.0.2.1"
# These are the machine's, and the kubelet will not start unless they have its values. It is shown stand-ins.
_SYSCTLS = {
    "vm/overcommit_memory": 1,
    "vm/panic_on_oom": 0,
    "kernel/panic": 10,
    "kernel/panic_on_oops": 1,
    "kernel/keys/root_maxkeys": 1_000_000,
    "kernel/keys/root_maxbytes": 25_000_000,
}
_CONTAINERD = """version = 2
root = "{root}"
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{pause}"
restrict_oom_score_adj = true
disable_apparmor = true
cni = {{ conf_dir = "{cni}", bin_dir = "{cni}" }}
"""


def container(script, name="main"):
    return {
        "name": name,
        "image": image.NAME,
        "imagePullPolicy": "Never",
        "command": ["/bin/sh", "-c", script],
    }


def spec(script, **more):
    placed = {"nodeName": NODE, "hostNetwork": True, "automountServiceAccountToken": False}
    return placed | {"terminationGracePeriodSeconds": 2, "containers": [container(script)]} | more


def pod(name, script, **more):
    metadata = {"name": name, "namespace": "team"}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec(script, **more)}


class KubeletNode:
    def __init__(self, api):
        self.api, self._directory, self._losses = api, api.directory, 0
        self.static = self._directory / "static"
        self.static.mkdir()
        box.cover("/var/lib", "/var/log")
        box.run("ip", "address", "add", f"{_ADDRESS}/32", "dev", "lo")
        for name, value in _SYSCTLS.items():
            stand_in = self._directory / Path(name).name
            stand_in.write_text(f"{value}\n")
            box.run("mount", "--bind", stand_in, f"/proc/sys/{name}")
        api.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "team"}})
        api.start_controllers("replicaset", "statefulset", "job", "daemonset", "podgc")
        self.start_containerd()
        self.start_kubelet()

    def start_containerd(self):
        networks, settings = self._directory / "cni", self._directory / "containerd.toml"
        networks.mkdir(exist_ok=True)
        # It is never run, but the node is not Ready without one.
        network = {"cniVersion": "0.3.1", "name": "none", "plugins": [{"type": "loopback"}]}
        (networks / "none.conflist").write_text(json.dumps(network))
        root = self._directory / f"containerd-{self._losses}"
        settings.write_text(_CONTAINERD.format(root=root, pause=image.PAUSE, cni=networks))
        self.containerd = Server(["containerd", "-c", settings], self._directory / "containerd.log").start()
        load = ["ctr", "-a", _SOCKET, "-n", "k8s.io", "images", "import", "-"]
        self.containerd.wait_until(
            lambda: subprocess.run(load, input=image.saved_image(), capture_output=True).returncode == 0
        )

    def lose_containerd_state(self):
        """Its containers run on, and the kubelet starts each of them again."""
        for daemon in (self.kubelet, self.containerd):
            daemon.popen.kill()
            daemon.popen.wait()
        self._losses += 1
        os.rename("/run/containerd", f"/run/containerd-lost-{self._losses}")
        self.start_containerd()
        self.start_kubelet()

    def start_kubelet(self):
        settings = {
            "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "kind": "KubeletConfiguration",
            "address": "127.0.0.1",
            "healthzPort": 0,
            "containerRuntimeEndpoint": f"unix://{_SOCKET}",
            "staticPodPath": str(self.static),
            "volumePluginDir": str(self._directory / "volume-plugins"),
            "cgroupDriver": "cgroupfs",
            "failSwapOn": False,
            "failCgroupV1": False,
            "protectKernelDefaults": True,
            "makeIPTablesUtilChains": False,
            "oomScoreAdj": 0,
            "resolvConf": "",
            "enforceNodeAllocatable": [],
            "evictionHard": {"memory.available": "0%", "nodefs.available": "0%", "imagefs.available": "0%"},
            "imageGCHighThresholdPercent": 100,
        }
        path = self._directory / "kubelet.json"
        path.write_text(json.dumps(settings))
        command = [program("kubelet"), "--config", path, "--kubeconfig", self.api.kubeconfig("admin")]
        command += ["--hostname-override", NODE, "--node-ip", _ADDRESS]
        self.kubelet = Server(command, self._directory / "kubelet.log").start()
        self.kubelet.wait_until(self._is_ready)

    def _is_ready(self):
        conditions = self.api.send("GET", f"/api/v1/nodes/{NODE}").json()["status"]
        return isinstance(conditions, dict) and any(
            (each["type"], each["status"]) == ("Ready", "True") for each in conditions.get("conditions", ())
        )

    def kubectl(self, *arguments):
        options = [f"--kubeconfig={self.api.kubeconfig('admin')}", f"--cache-dir={self._directory}/cache"]
        done = subprocess.run([program("kubectl"), *options, *arguments], capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    def task(self, name):
        """The bridge's name for a pod whose containers all run, or None."""
        response = self.api.send("GET", f"{PODS}/{name}")
        found = response.json()
        statuses = found["status"].get("containerStatuses") if response.ok else None
        running = statuses and all("running" in each["state"] for each in statuses)
        return f"{name}/{found['metadata']['uid']}" if running else None

    def delete(self, name, force=False):
        self.api.request("DELETE", f"{PODS}/{name}", **{"gracePeriodSeconds": 0} if force else {})
