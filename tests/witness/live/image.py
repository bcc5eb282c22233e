"""The one container image of the live tests. No registry is in reach, so it is made of Debian's busybox-static."""

import hashlib
import io
import json
import platform
import shutil
import tarfile
from pathlib import Path

NAME = "test.invalid/busybox:1"
PAUSE = "test.invalid/pause:1"


def _tar(files, links=()):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, data in files.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = len(data), 0o755
            archive.addfile(entry, io.BytesIO(data))
        for name in links:
            entry = tarfile.TarInfo(name)
            entry.type, entry.linkname = tarfile.SYMTYPE, "busybox"
            archive.addfile(entry)
    return buffer.getvalue()


def saved_image():
    """As `docker save` would write it. Its default command sleeps, so it serves for a pod's sandbox too."""
    busybox = shutil.which("busybox")
    assert busybox, "this test needs Debian's busybox-static"
    layer = _tar({"bin/busybox": Path(busybox).read_bytes()}, ["bin/sh", "bin/sleep"])
    config = {
        "os": "linux",
        "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()],
        "config": {"Cmd": ["/bin/sleep", "1000000"]},
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]},
    }
    manifest = [{"Config": "config.json", "RepoTags": [NAME, PAUSE], "Layers": ["layer.tar"]}]
    documents = {"config.json": config, "manifest.json": manifest}
    return _tar({"layer.tar": layer} | {name: json.dumps(each).encode() for name, each in documents.items()})
