"""A real Nomad server, one client with raw_exec and Docker, and a real dockerd. Only for use in a box."""

import json
import subprocess

import requests

from tests.bridges.live.nomad_cluster import FINGERPRINT_DENYLIST, NO_CONSUL
from tests.support import box
from tests.support.programs import program
from tests.support.servers import Server
from tests.witness.live import image

URL = "http://127.0.0.1:4646"
DOCKER = "unix:///run/docker.sock"
ENVIRONMENT = {"NOMAD_ADDR": URL, "NOMAD_NAMESPACE": "", "NOMAD_TOKEN": "", "DOCKER_HOST": DOCKER}
SECOND = 10**9


def task(driver, script, name="main", **more):
    config = {"command": "/bin/sh", "args": ["-c", script]}
    if driver == "docker":
        config |= {"image": image.NAME, "network_mode": "none"}
    resources = {"CPU": 20, "MemoryMB": 32}
    return {
        "Name": name,
        "Driver": driver,
        "Config": config,
        "KillTimeout": SECOND,
        "Resources": resources,
        **more,
    }


class NomadNode:
    def __init__(self, directory):
        self._directory, self._session, self._wipes = directory, requests.Session(), 0
        self._session.trust_env = False
        # dockerd writes to both.
        box.cover("/etc/docker", "/opt")
        flags = ["--bridge=none", "--iptables=false", "--ip-forward=false", "--ip-masq=false"]
        engine = Server(
            ["dockerd", "-H", DOCKER, "--data-root", directory / "docker", *flags], directory / "docker.log"
        )
        engine.start()
        server = {"enabled": True, "bootstrap_expect": 1, "min_heartbeat_ttl": "2s", "heartbeat_grace": "15s"}
        self._server = self._agent("server", {"server": server})
        engine.wait_until(lambda: self.docker("load", input=image.saved_image()).returncode == 0)
        self._server.wait_until(lambda: self._session.get(f"{URL}/v1/status/leader").text.count(":"))
        self.request("POST", "namespace/team", {"Name": "team"})
        self.start_client()

    def docker(self, *arguments, **options):
        return subprocess.run(["docker", "-H", DOCKER, *arguments], capture_output=True, **options)

    def request(self, method, path, body=None, **query):
        query = {"namespace": "team"} | query
        response = self._session.request(method, f"{URL}/v1/{path}", json=body, params=query, timeout=60)
        assert response.ok, f"{method} {path}: {response.status_code} {response.text}"
        return response.json() if response.content else None

    def run(self, name, *groups, kind="service"):
        """Each group is a list of tasks."""
        restart = {"Attempts": 5, "Delay": SECOND, "Interval": 600 * SECOND, "Mode": "fail"}
        common = {"Count": 1, "RestartPolicy": restart} | (
            {"Update": {"MaxParallel": 0}} if kind == "service" else {}
        )
        groups = [{"Name": f"g{at}", "Tasks": tasks, **common} for at, tasks in enumerate(groups)]
        self.request(
            "POST", "jobs", {"Job": {"ID": name, "Namespace": "team", "Type": kind, "TaskGroups": groups}}
        )

    def run_both(self, name, number):
        """One allocation with raw_exec and one with Docker, which both run `sleep NUMBER`."""
        self.run(name, *([task(driver, f"exec /bin/sleep {number}")] for driver in ("raw_exec", "docker")))

    def stop(self, name, purge=False):
        self.request("DELETE", f"job/{name}", purge=str(purge).lower())

    def allocations(self, job, status="running"):
        return [
            each["ID"]
            for each in self.request("GET", f"job/{job}/allocations")
            if each["ClientStatus"] == status
        ]

    def kill_client(self):
        """Its tasks run on."""
        self.client.popen.kill()
        self.client.popen.wait()

    def lose_state(self):
        (self.data / "client" / "state.db").unlink()

    def wipe(self):
        self._wipes += 1
        self.data.rename(self.data.with_name(f"wiped-{self._wipes}"))

    @property
    def data(self):
        return self._directory / "client-1"

    def start_client(self):
        client = {
            "enabled": True,
            "servers": ["127.0.0.1:4647"],
            "network_interface": "lo",
            "network_speed": 1000,
            "cpu_total_compute": 4000,
            "memory_total_mb": 4096,
            "gc_disk_usage_threshold": 99,
            "gc_inode_usage_threshold": 99,
            "options": {"fingerprint.denylist": FINGERPRINT_DENYLIST, "driver.allowlist": "raw_exec,docker"},
        }
        plugins = {
            "raw_exec": {"config": {"enabled": True}},
            # The image could not be pulled again.
            "docker": {"config": {"endpoint": DOCKER, "gc": {"image": False}}},
        }
        plugins = [{name: settings} for name, settings in plugins.items()]
        self.client = self._agent("client-1", {"client": client, "ports": {"http": 4656}, "plugin": plugins})

        def ready():
            stats = self._session.get("http://127.0.0.1:4656/v1/agent/self").json()["stats"]["client"]
            nodes = self.request("GET", "nodes")
            return next(
                (n["ID"] for n in nodes if (n["ID"], n["Status"]) == (stats["node_id"], "ready")), None
            )

        self.name = f"client-1/{self.client.wait_until(ready)[:8]}"

    def _agent(self, name, settings):
        common = {
            "name": name,
            "data_dir": str(self._directory / name),
            "bind_addr": "127.0.0.1",
            "advertise": dict.fromkeys(("http", "rpc", "serf"), "127.0.0.1"),
            "disable_update_check": True,
            "consul": NO_CONSUL,
        }
        path = self._directory / f"{name}.json"
        path.write_text(json.dumps(common | settings))
        return Server([program("nomad"), "agent", "-config", path], self._directory / f"{name}.log").start()
