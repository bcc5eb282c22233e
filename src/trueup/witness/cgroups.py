"""What a cgroup's path says, under version 1 or 2 and the cgroupfs or systemd driver."""

import re
from collections.abc import Iterable
from functools import lru_cache

CONTAINER_ID = re.compile(r"(?<![0-9a-f])[0-9a-f]{64}(?![0-9a-f])")
_DOCKER = re.compile(r"/docker[/-][0-9a-f]{64}")
# Below each of these, somebody other than the node's scheduler names the cgroups.
_ENCLOSURE = re.compile(rf"{CONTAINER_ID.pattern}|/user@\d+\.service|/lxc[./][^/]+|/machine-[^/]+\.scope")
# Each look asks about nearly the same cgroups as the last.
_REMEMBERED = 2048


def enclosures(paths: Iterable[str]) -> frozenset[str]:
    return frozenset(found for path in paths for found in _ENCLOSURE.findall(path))


@lru_cache(_REMEMBERED)
def find(pattern: re.Pattern[str], paths: tuple[str, ...], around: frozenset[str]) -> re.Match[str] | None:
    """The outermost match. One inside a container is another cluster's, unless the node is in there too."""
    for path in paths:
        if (match := pattern.search(path)) and enclosures([path[: match.start()]]) <= around:
            return match
    return None


@lru_cache(_REMEMBERED)
def container_of(paths: tuple[str, ...], around: frozenset[str]) -> str | None:
    """The outermost container, other than those that are `around` the node itself."""
    return next((each for path in paths for each in CONTAINER_ID.findall(path) if each not in around), None)


def is_docker(paths: Iterable[str], container: str) -> bool:
    return any(found.endswith(container) for path in paths for found in _DOCKER.findall(path))
