"""Runs a kubeconfig's credential plugin. The library's own way hides what the plugin asks of the user."""

import asyncio
import os
from base64 import b64encode
from datetime import datetime
from pathlib import Path

import orjson

from trueup.bridges.sdk import Fields, SystemRecord, Time
from trueup.bridges.sdk.live import Gap

_CLUSTER_FIELDS = (
    "server",
    "tls-server-name",
    "insecure-skip-tls-verify",
    "certificate-authority-data",
    "proxy-url",
)


class _Status(SystemRecord):
    token: str = ""
    clientCertificateData: str = ""
    clientKeyData: str = ""
    expirationTimestamp: Time | None = None


class _Credential(SystemRecord):
    status: _Status


async def run_plugin(plugin: Fields, cluster: Fields) -> tuple[Fields, datetime | None]:
    """The credentials as a kubeconfig's user would hold them, and when they expire."""
    command = plugin["command"]
    interactive = plugin.get("interactiveMode") != "Never" and os.isatty(0)
    spec: Fields = {"interactive": interactive}
    if plugin.get("provideClusterInfo"):
        spec["cluster"] = _cluster_info(cluster)
    request = {"apiVersion": plugin.get("apiVersion"), "kind": "ExecCredential", "spec": spec}
    variables = {each["name"]: str(each["value"]) for each in plugin.get("env") or ()}
    try:
        # Standard error is left alone: a login prompt goes there.
        process = await asyncio.create_subprocess_exec(
            command,
            *map(str, plugin.get("args") or ()),
            env=os.environ | variables | {"KUBERNETES_EXEC_INFO": orjson.dumps(request).decode()},
            stdin=None if interactive else asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
        )
    except OSError as error:
        hint = " ".join(plugin.get("installHint", "").split())
        raise Gap(f"cannot run the credential plugin {command}: {error.strerror}. {hint}".strip()) from None
    try:
        output, _ = await process.communicate()
    finally:
        if process.returncode is None:
            process.kill()
    if process.returncode:
        raise Gap(f"the credential plugin {command} failed with status {process.returncode}")
    try:
        status = _Credential.model_validate_json(output).status
    except ValueError:
        status = _Status()
    user = {
        "token": status.token,
        "client-certificate-data": b64encode(status.clientCertificateData.encode()).decode(),
        "client-key-data": b64encode(status.clientKeyData.encode()).decode(),
    }
    if not any(user.values()):
        raise Gap(f"the credential plugin {command} printed no ExecCredential with a token or a certificate")
    return {name: value for name, value in user.items() if value}, status.expirationTimestamp


def _cluster_info(cluster: Fields) -> Fields:
    info = {name: cluster[name] for name in _CLUSTER_FIELDS if name in cluster}
    if path := cluster.get("certificate-authority"):
        info.setdefault("certificate-authority-data", b64encode(Path(path).read_bytes()).decode())
    for extension in cluster.get("extensions") or ():
        if extension.get("name") == "client.authentication.k8s.io/exec":
            info["config"] = extension.get("extension")
    return info
