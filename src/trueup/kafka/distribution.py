"""Find Java, and fetch Apache Kafka's jars into the user's cache."""

import logging
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import platformdirs

from trueup.errors import TrueupError

log = logging.getLogger(__name__)

KAFKA_VERSION = "4.1.1"
JAVA_VERSION = 17
# Kafka's jars bring no logging backend, and without one a failed start says nothing.
_LOGGING = ("org.slf4j", "slf4j-simple", "1.7.36")

_Artifacts = list[tuple[str, str, str]]


def find_java() -> Path:
    home = os.environ.get("JAVA_HOME")
    for candidate in (home and shutil.which("java", path=Path(home, "bin")), shutil.which("java")):
        if candidate and _java_version(candidate) >= JAVA_VERSION:
            return Path(candidate)
    log.warning("No Java %d or later is installed; using a downloaded one (about 50 MB, once)", JAVA_VERSION)
    try:
        from jgo.util.java import JavaLocator, JavaSource

        return Path(JavaLocator(JavaSource.DOWNLOAD, java_version=JAVA_VERSION).locate())
    except Exception:
        raise TrueupError(
            f"the local Kafka needs Java {JAVA_VERSION} or later: install it, or name a broker with -b"
        ) from None


def _java_version(java: str) -> int:
    banner = subprocess.run([java, "-version"], capture_output=True, text=True, check=False).stderr
    match = re.search(r'version "(\d+)', banner)
    return int(match[1]) if match else 0


def kafka_jars(version: str = KAFKA_VERSION) -> Path:
    """The directory of Kafka's jars, fetched on first use."""
    jars = platformdirs.user_cache_path("trueup") / f"kafka-{version}"
    if jars.is_dir():
        return jars
    log.warning("Downloading Apache Kafka %s (43 MB of Maven jars) to %s, once", version, jars)
    try:
        jars.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=jars.parent) as scratch:
            fetched = _fetch(Path(scratch), [("org.apache.kafka", "kafka_2.13", version), _LOGGING])
            # The rename is atomic, so an interrupted or concurrent download leaves no half of a set.
            fetched.rename(jars)
    except OSError as error:
        if not jars.is_dir():
            raise TrueupError(f"cannot write Kafka's jars to {jars}: {error.strerror}") from None
    return jars


def _fetch(scratch: Path, artifacts: _Artifacts) -> Path:
    try:
        return _fetch_with_jgo(scratch, artifacts)
    except Exception as error:
        cause = " ".join(str(error).split())[:200]
    # Unlike jgo, Maven reads the mirrors and proxies in the user's settings.xml.
    if shutil.which("mvn") and (jars := _fetch_with_maven(scratch, artifacts)):
        return jars
    raise TrueupError(
        f"cannot download Kafka ({cause}): set up mvn for your mirror, or name a broker with -b"
    )


def _fetch_with_jgo(scratch: Path, artifacts: _Artifacts) -> Path:
    import jgo

    environment = jgo.build("+".join(":".join(parts) for parts in artifacts), cache_dir=scratch / "jgo")
    jars = scratch / "from-jgo"
    jars.mkdir()
    for jar in environment.all_jars:
        shutil.copyfile(jar, jars / jar.name)
    return jars


def _fetch_with_maven(scratch: Path, artifacts: _Artifacts) -> Path | None:
    def coordinates(group: str, artifact: str, version: str) -> str:
        return f"<groupId>{group}</groupId><artifactId>{artifact}</artifactId><version>{version}</version>"

    dependencies = "".join(f"<dependency>{coordinates(*parts)}</dependency>" for parts in artifacts)
    (scratch / "pom.xml").write_text(
        f"<project><modelVersion>4.0.0</modelVersion>{coordinates('trueup', 'kafka', '1')}"
        f"<dependencies>{dependencies}</dependencies></project>"
    )
    goal = ["dependency:copy-dependencies", "-DincludeScope=runtime", "-DoutputDirectory=from-maven"]
    result = subprocess.run(["mvn", "-B", "-q", *goal], cwd=scratch, capture_output=True, check=False)
    return scratch / "from-maven" if result.returncode == 0 else None
