"""Reaching a cluster as kubectl would."""

import json
import ssl
import subprocess

import aiohttp
import pytest
from aiohttp import web

from tests.support.programs import program
from trueup.bridges.kubernetes.api import KubernetesApi
from trueup.bridges.kubernetes.kubeconfig import Kubeconfig
from trueup.bridges.sdk.live import Gap


def write_kubeconfig(path, user=(), **cluster):
    settings = {"current-context": "a", "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}]}
    settings |= {
        "clusters": [{"name": "a", "cluster": cluster}],
        "users": [{"name": "a", "user": dict(user)}],
    }
    path.write_text(json.dumps(settings))
    return str(path)


async def test_an_authority_that_python_3_13_refuses_is_taken(tmp_path, monkeypatch):
    def openssl(*arguments):
        key = ["req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
        subprocess.run(
            [program("openssl"), *key, *arguments],
            cwd=tmp_path,
            check=True,
            capture_output=True,
        )

    def as_in_3_13(*arguments, default=ssl.create_default_context, **options):
        context = default(*arguments, **options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    async def answer(_):
        return web.json_response({"ok": True})

    # The authority states no key usage.
    openssl("-subj", "/CN=ca", "-keyout", "ca.key", "-out", "ca.crt")
    signed = ["-CA", "ca.crt", "-CAkey", "ca.key", "-addext", "subjectAltName=IP:127.0.0.1"]
    openssl("-subj", "/CN=api", "-keyout", "api.key", "-out", "api.crt", *signed)
    serving = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    serving.load_cert_chain(tmp_path / "api.crt", tmp_path / "api.key")
    monkeypatch.setattr(ssl, "create_default_context", as_in_3_13)
    runner = web.ServerRunner(web.Server(answer))
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=serving).start()
        url = f"https://127.0.0.1:{runner.addresses[0][1]}"
        async with aiohttp.ClientSession() as session:
            with pytest.raises(aiohttp.ClientConnectorCertificateError):
                await session.get(url, ssl=as_in_3_13(cafile=tmp_path / "ca.crt"))

        trusting = write_kubeconfig(tmp_path / "a", server=url, **{"certificate-authority": "ca.crt"})
        api = KubernetesApi(Kubeconfig(trusting, None))
        async with api.opened():
            assert await api.get("/version") == {"ok": True}
        api = KubernetesApi(Kubeconfig(write_kubeconfig(tmp_path / "b", server=url), None))
        async with api.opened():
            with pytest.raises(Gap, match="certificate verify failed"):
                await api.get("/version")
    finally:
        await runner.cleanup()


async def test_a_new_token_is_taken_from_the_file_but_never_a_new_server(tmp_path):
    (tmp_path / "empty").touch()
    files = f"{tmp_path}/empty:{tmp_path}/missing:{tmp_path}/a"
    kubeconfig, seen = Kubeconfig(files, None), []
    for token, port in (("one", 1), ("two", 1), ("three", 2)):
        write_kubeconfig(tmp_path / "a", {"token": token}, server=f"http://127.0.0.1:{port}")
        access = await kubeconfig.access()
        seen.append((access.server[-1], access.authorization))
    assert seen == [("1", "Bearer one"), ("1", "Bearer two"), ("1", "Bearer two")]
