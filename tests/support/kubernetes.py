"""A real Kubernetes API server on real etcd, with RBAC. There is no kubelet and no scheduler."""

import json
import subprocess
from contextlib import ExitStack

import requests

from tests.support.programs import program
from tests.support.servers import Server, free_ports

# Each user's token is its name. Only `admin` has any rights until a test grants some.
USERS = ("admin", "observer", "reader", "writer")


class ApiServer:
    """Use it in `with`. `request` is the administrator's; `kubeconfig(user)` is for the programs under test."""

    def __init__(self, directory):
        self.directory = directory
        self.certificate = directory / "server.crt"
        self._key = directory / "server.key"
        self._port, self._etcd_port, self._peer_port = free_ports(3)
        self.url = f"https://127.0.0.1:{self._port}"
        self.etcd_url = f"http://127.0.0.1:{self._etcd_port}"
        self._running = ExitStack()
        self._session = requests.Session()
        self._session.trust_env = False

    def __enter__(self):
        with ExitStack() as stack:
            self._write_credentials()
            for server in (self._etcd(), self._api_server()):
                stack.callback(server.kill)
                self.server = server.start()
            self._wait()
            self._running = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._running.close()
        self._session.close()

    def restart(self):
        """Kill the API server and start it again. Its watch cache starts afresh, so older versions have expired."""
        self.server.kill()
        self.server.start()
        self._wait()

    def start_controllers(self, *controllers, flags=()):
        command = [program("kube-controller-manager"), f"--kubeconfig={self.kubeconfig('admin')}"]
        command += [
            "--secure-port=0",
            "--leader-elect=false",
            f"--controllers={','.join(controllers)}",
            *flags,
        ]
        manager = Server(command, self.directory / "controllers.log").start()
        self._running.callback(manager.kill)
        return manager

    def kubeconfig(self, user):
        path = self.directory / f"{user}.kubeconfig"
        cluster = {"server": self.url, "certificate-authority": str(self.certificate)}
        settings = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": user, "user": {"token": user}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": user}}],
        }
        path.write_text(json.dumps(settings))
        return path

    def send(self, method, path, body=None, **query):
        """The response, whatever its status. A PATCH is a merge patch."""
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Authorization": "Bearer admin", "Content-Type": kind}
        return self._session.request(
            method,
            self.url + path,
            json=body,
            params=query,
            headers=headers,
            verify=self.certificate,
            timeout=60,
        )

    def request(self, method, path, body=None, **query):
        response = self.send(method, path, body, **query)
        assert response.ok, f"{method} {path}: {response.status_code} {response.text}"
        return response.json()

    def create(self, manifest, namespace="default", **query):
        """Create any object, by the server's own discovery. `dryRun="All"` only checks it, strictly."""
        version = manifest["apiVersion"]
        path = f"/apis/{version}" if "/" in version else f"/api/{version}"
        resources = self.request("GET", path)["resources"]
        resource = next(r for r in resources if r["kind"] == manifest["kind"] and "/" not in r["name"])
        if resource["namespaced"]:
            path += f"/namespaces/{manifest['metadata'].get('namespace', namespace)}"
        return self.request("POST", f"{path}/{resource['name']}", manifest, fieldValidation="Strict", **query)

    def _wait(self):
        self.server.wait_until(lambda: self.send("GET", "/readyz").ok)
        self.server.wait_until(lambda: self.send("GET", "/api/v1/namespaces/kube-node-lease").ok)

    def _write_credentials(self):
        command = [program("openssl"), "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=test"]
        command += [
            "-addext",
            "subjectAltName=IP:127.0.0.1",
            "-addext",
            "keyUsage=digitalSignature,keyCertSign",
        ]
        subprocess.run(
            [*command, "-keyout", self._key, "-out", self.certificate], check=True, capture_output=True
        )
        lines = [f"{user},{user},{user}" + (",system:masters" if user == "admin" else "") for user in USERS]
        (self.directory / "tokens.csv").write_text("\n".join(lines))

    def _etcd(self):
        clients, peers = self.etcd_url, f"http://127.0.0.1:{self._peer_port}"
        flags = {
            "data-dir": "etcd",
            "listen-client-urls": clients,
            "advertise-client-urls": clients,
            "listen-peer-urls": peers,
            "initial-advertise-peer-urls": peers,
            "initial-cluster": f"default={peers}",
            "heartbeat-interval": 20,
            "election-timeout": 100,
        }
        return self._server("etcd", flags)

    def _api_server(self):
        flags = {
            "etcd-servers": self.etcd_url,
            "bind-address": "127.0.0.1",
            "advertise-address": "127.0.0.1",
            "secure-port": self._port,
            "endpoint-reconciler-type": "none",
            "disable-admission-plugins": "ServiceAccount",
            "authorization-mode": "RBAC",
            "token-auth-file": "tokens.csv",
            "tls-cert-file": self.certificate,
            "tls-private-key-file": self._key,
            "service-account-key-file": self._key,
            "service-account-signing-key-file": self._key,
            "service-account-issuer": self.url,
        }
        return self._server("kube-apiserver", flags)

    def _server(self, name, flags):
        command = [program(name), *(f"--{flag}={value}" for flag, value in flags.items())]
        return Server(command, self.directory / f"{name}.log")
