"""Images that stand in for `python` and `apache/kafka` on an engine that reaches no registry.

`download` fills a cache and needs the package mirrors. `build` needs only the engine, and names the images as
BASE_IMAGE, BUILD_IMAGE and KAFKA_IMAGE say.
"""

import hashlib
import os
import subprocess
import sys
import tarfile
import tempfile
import tomllib
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO
from pathlib import Path

import platformdirs

from tests.containers.engine import ROOT, compose_command
from trueup.kafka.distribution import find_java, kafka_jars

_COMPILES = os.environ.get("TRUEUP_CORE") == "compiled"
_PACKAGES = "base-files,bash,dash,coreutils,libc-bin,libstdc++6,python3-venv" + ",gcc,python3-dev" * _COMPILES
_PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
_WHEELS = [
    *_PROJECT["project"]["dependencies"],
    *_PROJECT["project"]["optional-dependencies"]["notify"],
    *_PROJECT["build-system"]["requires"],
    *_PROJECT["tool"]["hatch"]["build"]["targets"]["wheel"]["hooks"]["custom"]["compiler-needs"] * _COMPILES,
    "pip",
]

_BASE = """
FROM scratch
ADD root.tar /
ENV PATH=/usr/local/bin:/usr/bin:/bin
RUN echo root:x:0:0::/root:/bin/sh > /etc/passwd && echo root:x:0: > /etc/group \
 && python3 -m compileall -q -j0 /usr/lib/python3.11
"""
_WITH_WHEELS = """
FROM {base}
COPY wheels /wheels
RUN python3 -m zipfile -e /wheels/pip-*.whl /usr/lib/python3/dist-packages
ENV PIP_NO_INDEX=1 PIP_FIND_LINKS=/wheels
"""
_KAFKA = """
FROM {base}
COPY kafka /opt/kafka
RUN install -d -o 1000 /var/lib/kafka/data /opt/kafka/config
USER 1000
CMD ["bash", "/opt/kafka/start"]
"""
# The class that turns KAFKA_* variables into settings is the one that the real image runs.
_START_KAFKA = """
cd /opt/kafka
java=(java/bin/java -Xmx512m -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -cp 'jars/*')
said=$("${java[@]}" kafka.docker.KafkaDockerWrapper setup -D defaults -M defaults -F config 2>&1) ||
    [[ $said == *"already formatted"* ]] || { echo "$said"; exit 1; }
exec "${java[@]}" kafka.Kafka config/server.properties
"""


def _cached(name, inputs, make):
    digest = hashlib.sha256(repr(inputs).encode()).hexdigest()[:12]
    path = platformdirs.user_cache_path("trueup") / "images" / f"{digest}-{name}"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            subprocess.run(make(Path(scratch, name)), check=True)
            Path(scratch, name).rename(path)
    return path


def debian():
    options = ["--quiet", "--variant=extract", f"--include={_PACKAGES}"]
    return _cached("root.tar", options, lambda path: ["mmdebstrap", *options, "bookworm", path])


def wheels():
    pins = ROOT / "constraints.txt"
    download = [sys.executable, "-m", "pip", "download", "-q", "--python-version=3.11", "--only-binary=:all:"]
    inputs = (_WHEELS, pins.read_text())
    return _cached("wheels", inputs, lambda path: [*download, "-c", pins, "-d", path, *_WHEELS])


def _build(variable, dockerfile, files):
    """`files` maps a name in the build's context to a path, or to text."""
    files = {"Dockerfile": dockerfile.format(base=os.environ["BASE_IMAGE"]), **files}
    command = ["docker", "build", "--quiet", "--tag", os.environ[variable], "-"]
    with (
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as docker,
        tarfile.open(fileobj=docker.stdin, mode="w|", dereference=True) as context,
    ):
        for name, content in files.items():
            if isinstance(content, Path):
                context.add(content, name)
            else:
                entry = tarfile.TarInfo(name)
                entry.size = len(content.encode())
                context.addfile(entry, BytesIO(content.encode()))
    if docker.returncode:
        sys.exit(f"cannot build {os.environ[variable]}")


def _kafka_files():
    home = find_java().resolve().parents[1]
    # A Java package has links to parts that may not be installed.
    runtime = [home / "bin/java", *(home / "lib").rglob("*"), *(home / "conf").rglob("*")]
    files = {f"java/{path.relative_to(home)}": path for path in runtime if path.is_file()}
    files |= {f"defaults/{name}": "" for name in ("server.properties", "log4j2.yaml", "tools-log4j2.yaml")}
    files |= {"jars": kafka_jars(), "start": _START_KAFKA}
    return {f"kafka/{name}": content for name, content in files.items()}


def _together(*jobs):
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda job: job(), jobs))


def download():
    _together(debian, wheels, kafka_jars, find_java, compose_command)


def build():
    _build("BASE_IMAGE", _BASE, {"root.tar": debian()})
    _together(
        lambda: _build("BUILD_IMAGE", _WITH_WHEELS, {"wheels": wheels()}),
        lambda: _build("KAFKA_IMAGE", _KAFKA, _kafka_files()),
    )


if __name__ == "__main__":
    {"download": download, "build": build}[sys.argv[1]]()
