"""What a copy holds: the CPUs and memory that it uses, and the GPU devices that it has open."""

import os
import re
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from trueup.messages.limits import MAX_GPUS
from trueup.witness.copies import Group
from trueup.witness.procfs import GONE, TICKS_PER_SECOND, Stat, describe_failure, open_files

# NVIDIA's, and those of the kernel's own graphics and accelerator drivers, which AMD and Intel use.
_GPU = re.compile(r"/dev/(nvidia\d+|dri/(?:card|renderD)\d+|accel/accel\d+)(?: \(deleted\))?")
_PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")
# Listing open files is the dear part of a look. A copy is measured each time that its age has doubled, up to this.
_LONGEST_SECONDS = 60.0


class Held(NamedTuple):
    cpus: float
    memory: int
    gpus: tuple[str, ...]


class _Measure(NamedTuple):
    held: Held
    at: float
    due: float
    ticks: dict[tuple[int, int], int]


class Holdings:
    def __init__(self) -> None:
        self._measures: dict[str, _Measure] = {}

    def measure(
        self, groups: Sequence[Group], stats: Mapping[int, Stat]
    ) -> tuple[dict[str, Held], list[str]]:
        """By the copy's id, and what could not be read."""
        now, measures, denied = time.clock_gettime(time.CLOCK_BOOTTIME), {}, list[int]()
        for group in groups:
            last = self._measures.get(group.id)
            measures[group.id] = (
                last if last and now < last.due else _measure(group, stats, last, now, denied)
            )
        self._measures = measures
        errors = [describe_failure("cannot read /proc/PID/fd: Permission denied", denied)] if denied else []
        return {name: each.held for name, each in measures.items()}, errors


def _measure(
    group: Group, stats: Mapping[int, Stat], last: _Measure | None, now: float, denied: list[int]
) -> _Measure:
    born, denied_before = group.processes[0].started / TICKS_PER_SECOND, len(denied)
    ticks = {each.identity: stats[each.pid].cpu_ticks for each in group.processes}
    used = sum(count - (last.ticks.get(identity, 0) if last else 0) for identity, count in ticks.items())
    gpus = set[str]()
    for process in group.processes:
        try:
            with suppress(*GONE):
                gpus.update(found[1] for path in open_files(process.pid) if (found := _GPU.fullmatch(path)))
        except PermissionError:
            denied.append(process.pid)
    held = Held(
        round(used / TICKS_PER_SECOND / max(1.0, now - (last.at if last else born)), 2),
        _PAGE_BYTES * sum(stats[each.pid].resident_pages for each in group.processes),
        tuple(sorted(gpus)[:MAX_GPUS]),
    )
    wait = 0.0 if len(denied) > denied_before else min(now - born, _LONGEST_SECONDS)
    return _Measure(held, now, now + wait, ticks)
