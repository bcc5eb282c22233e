"""Arvados's container records and its nodes' `crunch-run --list`, as events."""

import re
from collections.abc import Iterable
from functools import partial
from typing import Any

from pydantic import Field

from trueup.bridges.sdk import (
    MAX_INVENTORY_ENTRIES,
    Fields,
    Identifier,
    Summary,
    SystemRecord,
    Time,
    Translation,
    Update,
    WholeNumber,
    counted,
    list_under,
    to_millis,
)
from trueup.messages import Intent, Inventory, InventoryEntry, Node, NoticeEvent, Status, Sync

JOB = "containers"

_WANTS = {
    "Queued": "queued",
    "Locked": "assigned",
    "Running": "running",
    "Complete": "finished",
    "Cancelled": "finished",
}
_WHY_EMPTY = "as it is without root, or under Slurm or LSF"
_PROCESS = re.compile(r"(\w{5}-dz642-\w{15})( stale)?")


class _Container(SystemRecord):
    uuid: Identifier
    state: Identifier
    priority: int | None = None
    lock_count: WholeNumber | None = None
    modified_at: Time | None = None


class _Page(SystemRecord):
    offset: WholeNumber = 0
    items_available: WholeNumber | None = None
    length: int


class _Processes(SystemRecord):
    node: Identifier
    crunch_run_list: str | None = Field(None, description="Absent when the node did not answer.")


class ArvadosTranslation(Translation):
    """Only the end of a whole listing is a sync: between two, a container may have been made and started."""

    def __init__(self, epoch: int) -> None:
        super().__init__(epoch)
        self._attempts: dict[str, int] = {}
        self._earlier_attempts: dict[str, int] = {}
        self._processes: dict[str, set[str]] = {}
        self._clusters: set[str] = set()
        """The first five characters of the listed uuids. A process with any others is another cluster's."""
        self._foreign: dict[str, set[str]] = {}
        self._shows_processes: set[str] = set()
        """The nodes whose list has shown one of this cluster's processes."""
        self._running: set[str] = set()
        self._earlier_running: set[str] = set()
        self._warned = False
        self._broken: set[str] = set()
        self._listing = False
        self._whole = True
        self._next_offset = 0

    def summary(self) -> Summary:
        unchecked = []
        if blind := self._processes.keys() - self._shows_processes:
            unchecked.append(
                f"whether work is missing from {counted(len(blind), 'node')} whose list has always been empty, "
                f"{_WHY_EMPTY}"
            )
        if foreign := sum(map(len, self._foreign.values())):
            unchecked.append(f"{counted(foreign, 'container')} of a cluster that no listing has named")
        return Summary({"container": len(self._attempts), "node": len(self._processes)}, unchecked)

    def missed_a_record(self) -> bool:
        """It may have been a page, so the listing that ends next gives no sync."""
        self._whole = False
        return False

    def split(self, record: Fields) -> Iterable[Any]:
        if "items" not in record or not str(record.get("kind", "arvados#")).startswith("arvados#"):
            return [record]
        items = list_under(record, "items")
        page = {name: record.get(name) for name in ("offset", "items_available")} | {"length": len(items)}
        return [{"page_start": page}, *items, {"page_end": page}]

    def parse(self, part: Fields) -> Update:
        if "page_start" in part:
            return Update(partial(self._start_page, _Page.model_validate(part["page_start"])))
        if "page_end" in part:
            return Update(partial(self._end_page, _Page.model_validate(part["page_end"])))
        if "crunch_run_list" in part:
            return self._parse_processes(_Processes.model_validate(part))
        if "uuid" not in part:
            raise ValueError("this is not an Arvados container, a list of them, or a node's crunch_run_list")
        container = _Container.model_validate(part)
        if not _PROCESS.fullmatch(container.uuid):
            raise ValueError(f"{container.uuid} is not the uuid of a container")
        time = to_millis(container.modified_at) if container.modified_at else None
        return Update(partial(self._take_container, container), time)

    def _start_page(self, page: _Page) -> None:
        if not self._listing:
            # Listings leave ended containers out, so each is an epoch.
            self.epoch += 1
            self._listing, self._next_offset = True, 0
            self._earlier_attempts, self._attempts = self._attempts, {}
            self._earlier_running, self._running = self._running, set()
        # Pages come by offset, or each at offset 0 behind a filter on the last uuid.
        self._whole &= page.offset in (0, self._next_offset)
        self._next_offset = page.offset + page.length

    def _end_page(self, page: _Page) -> None:
        if not page.length if page.items_available is None else self._next_offset >= page.items_available:
            if self._whole:
                self.emit(Sync(epoch=self.epoch))
            self._listing, self._whole = False, True
            self._warn_of_empty_lists()

    def _warn_of_empty_lists(self) -> None:
        """A container that has run since the listing before should have been in some node's list."""
        blind = bool(self._processes and self._running & self._earlier_running and not self._shows_processes)
        if blind != self._warned:
            self._warned = blind
            why = f"containers are running, but every node's list has always been empty, {_WHY_EMPTY}"
            self.emit(NoticeEvent(job=JOB, kind="empty_process_lists", why=why, cleared=not blind))

    def _attempt_of(self, uuid: str) -> int:
        return self._attempts.get(uuid, self._earlier_attempts.get(uuid, 0))

    def _take_container(self, container: _Container) -> None:
        uuid, before = container.uuid, self._attempt_of(container.uuid)
        attempt = self._attempts[uuid] = before if container.lock_count is None else container.lock_count
        if attempt != before:
            # A process does not say which lock it was started under. It may be the new one's, and a kill goes by uuid.
            nodes = [node for node, uuids in self._processes.items() if uuid in uuids]
            self.emit(
                *(Status(job=JOB, task=uuid, attempt=before, state="lost", node=node) for node in nodes)
            )
        want = _WANTS.get(container.state, f"state {container.state}")
        if want == "running":
            self._running.add(uuid)
        hold = container.priority == 0
        self.emit(Intent(job=JOB, task=uuid, attempt=attempt, want=want, hold=hold, epoch=self.epoch))
        if uuid[:5] not in self._clusters:
            self._claim(uuid[:5])

    def _claim(self, cluster: str) -> None:
        """Processes that were read before the first listing turn out to be this cluster's."""
        self._clusters.add(cluster)
        for node, uuids in self._foreign.items():
            for uuid in sorted(uuid for uuid in uuids if uuid.startswith(cluster)):
                uuids.remove(uuid)
                self._processes[node].add(uuid)
                self._shows_processes.add(node)
                self.emit(
                    Status(job=JOB, task=uuid, attempt=self._attempt_of(uuid), state="running", node=node)
                )

    def _parse_processes(self, found: _Processes) -> Update:
        if found.crunch_run_list is None:
            return Update(partial(self.emit, Node(node=found.node, state="unknown")))
        lines = [line.strip() for line in found.crunch_run_list.splitlines() if line.strip()]
        if len(lines) > MAX_INVENTORY_ENTRIES:
            raise ValueError(f"crunch_run_list has more than {MAX_INVENTORY_ENTRIES} lines")
        return Update(partial(self._take_processes, found.node, lines))

    def _take_processes(self, node: str, lines: list[str]) -> None:
        matches = [_PROCESS.fullmatch(line) for line in lines if line != "broken"]
        # `stale` is a lock that outlived its process.
        found = {match[1]: "lost" if match[2] else "running" for match in matches if match}
        states = {uuid: state for uuid, state in found.items() if uuid[:5] in self._clusters}
        self._foreign[node] = {uuid for uuid in found.keys() - states.keys() if found[uuid] == "running"}
        if states:
            self._shows_processes.add(node)
        for uuid in self._processes.get(node, set()) & self._earlier_attempts.keys():
            self._attempts.setdefault(uuid, self._earlier_attempts[uuid])
        self._processes[node] = set(states)
        tasks = [
            InventoryEntry(job=JOB, task=uuid, attempt=self._attempt_of(uuid), state=state)
            for uuid, state in states.items()
        ]
        # It skips the lock files that it may not open, and only the cloud dispatcher makes any. Either way it exits 0.
        whole = all(matches) and node in self._shows_processes
        self.emit(Inventory(node=node, tasks=tasks, partial=not whole))
        if ("broken" in lines) != (node in self._broken):
            self._broken ^= {node}
            self.emit(Node(node=node, state="draining" if node in self._broken else "up"))
