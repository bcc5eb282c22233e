"""Finds the cluster as kubectl does, once, and renews the credentials for it."""

import os
import ssl
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

import yaml
from kubernetes_asyncio.client import Configuration
from kubernetes_asyncio.config import load_incluster_config, load_kube_config_from_dict

from trueup.bridges.kubernetes.plugin import run_plugin
from trueup.bridges.sdk import Fields, clipped
from trueup.bridges.sdk.live import Gap

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
# The kubelet replaces a pod's token well before it expires.
_ACCOUNT_TOKEN_LASTS = timedelta(minutes=5)
_PATHS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")


class Access(NamedTuple):
    """All that a request needs."""

    server: str
    tls: ssl.SSLContext
    server_name: str | None
    proxy: str | None
    authorization: str | None
    expires: datetime | None

    @property
    def expired(self) -> bool:
        return self.expires is not None and self.expires <= datetime.now(UTC)


class _Choice(NamedTuple):
    context: str
    cluster: Fields
    user: Fields


class Kubeconfig:
    def __init__(self, files: str | None, context: str | None, account: Path = SERVICE_ACCOUNT) -> None:
        self._files, self._context, self._account = files or os.environ.get("KUBECONFIG"), context, account
        self._chosen: _Choice | None = None
        default = Path("~/.kube/config").expanduser()
        if not self._files and default.exists():
            self._files = str(default)

    async def access(self) -> Access:
        """Fresh credentials, always for the cluster that the first call chose."""
        settings = Configuration()
        try:
            expires = await (
                self._from_files(self._files, settings) if self._files else self._in_pod(settings)
            )
            authorization = settings.api_key.get("BearerToken", "").strip() or None
            return Access(
                str(settings.host),
                _tls(settings),
                settings.tls_server_name,
                settings.proxy,
                authorization,
                expires,
            )
        except Gap:
            raise
        except Exception as error:
            # The library lets out whatever its parsers raise, and YAML's errors quote the file, secrets and all.
            cause = str(error).partition("\n")[0] or type(error).__name__
            raise Gap(f"cannot use the Kubernetes settings: {clipped(cause)}") from None

    async def _from_files(self, files: str, settings: Configuration) -> datetime | None:
        chosen = self._chosen = self._choose(files)
        user, expires = chosen.user, None
        if plugin := user.get("exec"):
            credentials, expires = await run_plugin(plugin, chosen.cluster)
            user = {name: value for name, value in user.items() if name != "exec"} | credentials
        only = {
            "contexts": [{"name": "only", "context": {"cluster": "only", "user": "only"}}],
            "clusters": [{"name": "only", "cluster": chosen.cluster}],
            "users": [{"name": "only", "user": user}],
        }
        await load_kube_config_from_dict(only, "only", settings)
        return expires

    def _choose(self, files: str) -> _Choice:
        """The files are read again for a new token, but no change to them can lead to another server."""
        if self._chosen is None:
            return _read(files, self._context)
        try:
            again = _read(files, self._chosen.context)
        except Gap:
            return self._chosen
        return again if again.cluster["server"] == self._chosen.cluster["server"] else self._chosen

    async def _in_pod(self, settings: Configuration) -> datetime:
        if not os.environ.get("KUBERNETES_SERVICE_HOST") or self._context is not None:
            raise Gap("found no kubeconfig, and this is not a pod: give --kubeconfig, or set KUBECONFIG")
        token, certificate = str(self._account / "token"), str(self._account / "ca.crt")
        load_incluster_config(settings, False, token_filename=token, cert_filename=certificate)
        return datetime.now(UTC) + _ACCOUNT_TOKEN_LASTS


def _read(files: str, context: str | None) -> _Choice:
    """The first file that sets a thing wins. The library's own merge lets the last one choose the context."""
    paths = [path for name in files.split(os.pathsep) if (path := Path(name).expanduser()).is_file()]
    if not paths:
        raise Gap(f"there is no kubeconfig at {files}")
    named: dict[tuple[str, str], Fields] = {}
    for path in paths:
        document = yaml.safe_load(path.read_bytes()) or {}
        context = context or document.get("current-context")
        for kind in ("context", "cluster", "user"):
            for entry in document.get(f"{kind}s") or ():
                named.setdefault(
                    (kind, entry["name"]), _anchored(entry.get(kind) or {}, path.absolute().parent)
                )
    if not context:
        raise Gap(f"{files} sets no current context: give --context")
    if (found := named.get(("context", context))) is None:
        raise Gap(f"{files} has no context {context}")
    cluster = named.get(("cluster", found.get("cluster", "")), {})
    if not cluster.get("server"):
        raise Gap(f"the context {context} names no server")
    return _Choice(context, cluster, named.get(("user", found.get("user", "")), {}))


def _anchored(entry: Fields, directory: Path) -> Fields:
    """Paths are relative to the file that names them."""
    entry = entry | {name: str(directory / entry[name]) for name in _PATHS if entry.get(name)}
    if (plugin := entry.get("exec")) and os.sep in plugin.get("command", ""):
        entry["exec"] = plugin | {"command": str(directory / plugin["command"])}
    return entry


def _tls(settings: Configuration) -> ssl.SSLContext:
    # Not `create_default_context`: from Python 3.13 it refuses an authority with no key usage or key id. Go takes it.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    if settings.ssl_ca_cert:
        context.load_verify_locations(settings.ssl_ca_cert)
    else:
        context.load_default_certs()
    if settings.cert_file:
        context.load_cert_chain(settings.cert_file, settings.key_file, password="")
    if not settings.verify_ssl:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context
