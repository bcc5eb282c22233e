"""Real programs for the tests: the one on PATH, or else a pinned conda-forge build, installed once."""

import fcntl
import os
import shutil
import subprocess
from pathlib import Path

import platformdirs

# Each program's conda-forge package and version.
BUILDS = {
    "docker-compose": ("docker-compose", "5.5.1"),
    "etcd": ("etcd", "3.4.16"),
    "initdb": ("postgresql", "18.6"),
    "javac": ("openjdk", "17.0.18"),
    "kube-apiserver": ("kubernetes-server", "1.34.3"),
    "kube-controller-manager": ("kubernetes-server", "1.34.3"),
    "kubectl": ("kubernetes-client", "1.34.3"),
    "kubelet": ("kubernetes-node", "1.34.3"),
    "nomad": ("nomad", "1.11.3"),
    "openssl": ("openssl", "3"),
    "redis-server": ("redis-server", "8.8.0"),
}


class MissingProgram(Exception):
    pass


def program(name):
    """The program's path. Raises MissingProgram, which fails the test."""
    if found := shutil.which(name):
        return Path(found)
    package, version = BUILDS[name]
    # Root's own cache is closed to the user that PostgreSQL must then run as.
    cache = platformdirs.site_cache_path if os.geteuid() == 0 else platformdirs.user_cache_path
    prefix = cache("trueup") / "programs" / f"{package}-{version}"
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{prefix}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / "installed").exists():
            _install(name, f"{package}={version}", prefix)
    return prefix / "bin" / name


def _install(name, build, prefix):
    micromamba = shutil.which("micromamba")
    if micromamba is None:
        raise MissingProgram(
            f"this test needs {name} on PATH, or micromamba to install {build} from conda-forge"
        )
    shutil.rmtree(prefix, ignore_errors=True)
    command = [micromamba, "create", "-qy", "-p", prefix, "--override-channels", "-c", "conda-forge", build]
    result = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    if result.returncode:
        raise MissingProgram(f"micromamba could not install {build}:\n{result.stderr[-2000:]}")
    (prefix / "installed").touch()
