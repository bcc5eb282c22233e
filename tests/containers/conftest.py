import os
import uuid

import pytest

from tests.containers.engine import run


@pytest.fixture(scope="session")
def image():
    """The worker's image, built from this checkout."""
    tag = f"trueup:test-{uuid.uuid4().hex[:8]}"
    bases = [
        f"--build-arg={name}" for name in ("BASE_IMAGE", "BUILD_IMAGE", "TRUEUP_CORE") if name in os.environ
    ]
    run("docker", "build", "-f", "deploy/Dockerfile", "-t", tag, *bases, ".")
    yield tag
    run("docker", "rmi", "--no-prune", tag)
