"""Kubernetes watches and lists, as events. Pods and nodes say all that is needed; other objects only tell the time."""

from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple

from trueup.bridges.kubernetes import records
from trueup.bridges.kubernetes.problems import advice, problems_of
from trueup.bridges.sdk import (
    Advice,
    Fields,
    SchedulerView,
    Summary,
    Task,
    Update,
    clipped,
    counted,
    list_under,
    to_millis,
)
from trueup.messages import Command, Footprint

_CHANGES = ("ADDED", "MODIFIED", "DELETED")
_LISTED = "LISTED"
# How long a deleted node is remembered for the commands about its pods, if it has none left.
_KEEP_DELETED = 3_600_000
# A footprint holds no more.
_MOST_CONTAINERS = 256


class _Pod(NamedTuple):
    version: int
    task: Task
    since: int | None
    deadline: int | None
    """The end of its grace period, if it is terminating and alive."""
    whole: records.Pod | None
    """Kept only if it might stay on a node that is out of service."""


class KubernetesTranslation(SchedulerView):
    witnessed_as = "kubernetes"

    def __init__(self, epoch: int, patience: float, namespaces: Sequence[str] = ()) -> None:
        super().__init__(epoch, patience)
        self.last_seen_silent: dict[str, bool] = {}
        """For each node that was ever seen: whether its kubelet had stopped reporting by then."""
        self._namespaces = namespaces
        self.followed = list(namespaces) or None
        self._pods: dict[tuple[str, str], _Pod] = {}
        self._may_stay: dict[str, dict[tuple[str, str], None]] = {}
        self._node_versions: dict[str, int] = {}
        self._out_of_service: dict[str, list[records.Taint]] = {}
        self._without_status: set[tuple[str, str]] = set()
        self._other_kinds: Counter[str] = Counter()
        self._has_read_its_kinds = False

    def split(self, record: Fields) -> Iterable[Any]:
        kind = record.get("kind")
        if "items" not in record or (isinstance(kind, str) and not kind.endswith("List")):
            return [record]
        # The API server's own lists leave each item's kind out; kubectl's have it.
        implied = {"kind": str(kind or "").removesuffix("List")}
        items = [
            {"type": _LISTED, "object": implied | item} if isinstance(item, dict) else item
            for item in list_under(record, "items")
        ]
        return items or [{"type": "BOOKMARK", "object": {"kind": kind}}]

    def parse(self, part: Fields) -> Update:
        how, fields = (part.get("type"), part["object"]) if "object" in part else ("ADDED", part)
        if not isinstance(fields, dict) or not (kind := _kind_of(fields)):
            raise ValueError("this is not a Kubernetes watch event, object or list")
        if how == "ERROR" or kind == "Status":
            raise ValueError(f"the API server ended with an error: {clipped(str(fields.get('message')))}")
        if how == "BOOKMARK":
            return Update(partial(self._note_kind, kind, 0), listed=kind.endswith("List"))
        if how != _LISTED and how not in _CHANGES:
            raise ValueError(f"there is no watch event of type {clipped(repr(how), 40)}")
        model = {"Pod": records.Pod, "Node": records.Node, "Lease": records.Lease}.get(kind, records.Object)
        found = model.model_validate(fields)
        time = _millis(found.changed_at)
        if isinstance(found, records.Pod):
            apply = partial(self._take_pod, found, how == "DELETED", time)
        elif isinstance(found, records.Node):
            apply = partial(self._take_node, found, how == "DELETED")
        else:
            apply = partial(self._note_kind, kind, 1)
        # A watch begins with an ADDED for all that exists.
        return Update(apply, time, found.metadata.version, listed=how in ("ADDED", _LISTED))

    def has_left(self, node: str) -> bool:
        return node not in self._node_versions

    def advise(self, command: Command) -> Advice | None:
        return advice(command, self.node_state(command.node))

    def summary(self) -> Summary:
        nodes = [
            name
            for name in self._node_versions
            if self.node_state(name) != "gone" or name in self._out_of_service
        ]
        unseen = sum(task.alive and task.node not in self._node_versions for task in self.tasks())
        unchecked = (
            [f"the node of {counted(unseen, 'pod')}, which was not among what was read"] if unseen else []
        )
        if self._without_status:
            unchecked.append(f"the containers of {counted(len(self._without_status), 'pod')} with no status")
        if others := sorted(kind for kind, count in self._other_kinds.items() if count):
            unchecked.append(f"objects of the kind {', '.join(others)}: only pods and nodes are checked")
        read = {"pod": len(self._pods), "node": len(nodes)}
        return Summary(read if self._has_read_its_kinds else {}, unchecked)

    def _note_kind(self, kind: str, count: int) -> None:
        self._other_kinds[clipped(kind, 60)] += count
        self._has_read_its_kinds |= kind.removesuffix("List") in ("", "Pod", "Node")

    def _take_node(self, node: records.Node, deleted: bool) -> None:
        name, version = node.metadata.name, node.metadata.version
        if version < self._node_versions.get(name, 0):
            return
        self._has_read_its_kinds, self._node_versions[name] = True, version
        taints, condition = node.out_of_service_taints, node.ready_condition
        self.last_seen_silent[name] = bool(taints) or node.ready == "Unknown"
        self._set_taints(name, [] if deleted else taints)
        since = _millis(condition.last_transition_time if condition else None)
        if deleted:
            self.put_node(name, "gone", max(self.now, _millis(node.changed_at) or 0) or None)
            self.call_at(self.now + _KEEP_DELETED, partial(self._forget_node, name, version))
        elif taints:
            self.put_node(name, "gone", _millis(taints[0].time_added or node.changed_at))
        elif node.ready == "Unknown":
            # Never `down`: it may be cut off, with its pods still running.
            self.put_node(name, "unknown", since)
        elif node.ready is not None or self.node_state(name):
            self.put_node(
                name, "up" if node.ready == "True" and not node.spec.unschedulable else "draining", since
            )

    def _set_taints(self, node: str, taints: list[records.Taint]) -> None:
        before = self._out_of_service.pop(node, [])
        if taints:
            self._out_of_service[node] = taints
        if taints != before:
            for key in self._may_stay.get(node, ()):
                self._show(key)

    def _forget_node(self, name: str, version: int) -> None:
        if self._node_versions.get(name) == version and not self.alive_on(name):
            del self._node_versions[name], self.last_seen_silent[name]

    def _take_pod(self, pod: records.Pod, deleted: bool, time: int | None) -> None:
        self._has_read_its_kinds = True
        if self._namespaces and pod.metadata.namespace not in self._namespaces:
            return
        key, node = (pod.metadata.namespace, pod.task), pod.spec.node_name
        known = self._pods.get(key)
        if known is not None and pod.metadata.version < known.version:
            return
        # A pod that is adopted or orphaned stays in the job under which trueup first heard of it.
        job = known.task.job if known else pod.job
        sides = _sides(pod, known.task if known else None)
        task = Task(job, pod.task, *sides, node or None, footprint=_footprint(pod))
        self.set_problems("/".join(key), () if deleted else problems_of(pod, task))
        self._without_status.discard(key)
        if deleted:
            self._pods.pop(key, None)
            self._index_staying(key, node, False)
            self.put_task(task.removed)
            self.remove_task(job, pod.task)
            return
        if pod.status.phase is None:
            self._without_status.add(key)
        deadline = _millis(pod.metadata.deletion_timestamp) if task.want in ("assigned", "running") else None
        may_stay = task.alive and pod.may_stay
        self._index_staying(key, node, may_stay)
        self._pods[key] = _Pod(pod.metadata.version, task, time, deadline, pod if may_stay else None)
        if deadline is not None and deadline > self.now and (known is None or known.deadline != deadline):
            self.call_at(deadline, partial(self._show, key))
        self._show(key)

    def _index_staying(self, key: tuple[str, str], node: str, may_stay: bool) -> None:
        if may_stay:
            self._may_stay.setdefault(node, {})[key] = None
        elif key in self._may_stay.get(node, ()):
            del self._may_stay[node][key]
            if not self._may_stay[node]:
                del self._may_stay[node]

    def _show(self, key: tuple[str, str]) -> None:
        if (pod := self._pods.get(key)) is None:
            return
        if pod.deadline is not None and pod.deadline <= self.now:
            # A pod may use the whole of its grace period, so it is only `stopping` once that is over.
            self.put_task(pod.task._replace(want="stopping"), pod.deadline)
        elif pod.whole and pod.whole.why_it_stays(self._out_of_service.get(pod.task.node or "", ())):
            # It waits there for the node to return, and no rule acts on queued, lost work.
            spared = pod.task.footprint and pod.task.footprint.model_copy(update={"spare": True})
            self.put_task(pod.task._replace(want="queued", state="lost", footprint=spared), pod.since)
        else:
            self.put_task(pod.task, pod.since)


def _kind_of(fields: Fields) -> str | None:
    """An item that was cut out of one of the API server's own lists has no `kind`."""
    if kind := fields.get("kind"):
        return str(kind)
    inner = {
        name for part in ("spec", "status") if isinstance(fields.get(part), dict) for name in fields[part]
    }
    return "Pod" if inner & {"containers", "containerStatuses"} else "Node" if "nodeInfo" in inner else None


def _sides(pod: records.Pod, before: Task | None) -> tuple[str, str | None]:
    """What Kubernetes wants of a pod, and what its kubelet says."""
    phase = pod.status.phase or "Pending"
    if pod.ended:
        if pod.terminating and not _ended_by_itself(pod, before):
            return "stopping", "killed"
        return "finished", "complete" if phase == "Succeeded" else "failed"
    if phase == "Pending" and not pod.spec.node_name:
        return ("stopping", "lost") if pod.terminating else ("queued", None)
    if phase == "Pending":
        return "assigned", "pending"
    if phase in ("Running", "Unknown"):
        return "running", "running"
    return f"phase {phase}", None


def _footprint(pod: records.Pod) -> Footprint | None:
    """A node knows a static pod by the hash of its file, and not by its mirror's uid."""
    if not (seen_as := pod.metadata.annotations.mirror_of or pod.metadata.uid):
        return None
    running = pod.running_containers
    return Footprint(
        seen_as=seen_as,
        copies=running if pod.is_settled and len(running) <= _MOST_CONTAINERS else [],
        may_idle=pod.terminating or not running,
    )


def _ended_by_itself(pod: records.Pod, before: Task | None) -> bool:
    """Whether it had ended before it was deleted."""
    if before is not None and not before.alive:
        return before.want == "finished"
    last_exit, deleted = pod.last_exit, pod.metadata.deletion_began
    if last_exit is not None and deleted is not None:
        return last_exit < deleted
    return before is None and pod.status.phase == "Succeeded"


def _millis(time: datetime | None) -> int | None:
    return None if time is None else to_millis(time)
