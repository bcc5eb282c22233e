"""The fields of Kubernetes objects that trueup reads."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Annotated

from pydantic import ConfigDict, Field, StringConstraints
from pydantic.alias_generators import to_camel

from trueup.bridges.sdk import MAX_DURATION_SECONDS, Identifier, SystemRecord, Time

OUT_OF_SERVICE = "node.kubernetes.io/out-of-service"
# A static pod's record is owned by its Node.
_BOUND_TO_NODE = ("DaemonSet", "Node")

_Text = Annotated[str, StringConstraints(max_length=300)]


class _Record(SystemRecord):
    model_config = ConfigDict(alias_generator=to_camel)


class Owner(_Record):
    kind: Identifier
    name: Identifier
    controller: bool = False


class Write(_Record):
    time: Time | None = None


class Metadata(_Record):
    resource_version: Annotated[str, StringConstraints(max_length=100)] = ""
    creation_timestamp: Time | None = None
    deletion_timestamp: Time | None = None
    """When the grace period ends, not when it began."""
    deletion_grace_period_seconds: int | None = Field(None, ge=0, le=MAX_DURATION_SECONDS)
    managed_fields: tuple[Write, ...] = ()

    @property
    def version(self) -> int:
        """With etcd behind it, one counter orders the changes of every resource."""
        return int(self.resource_version) if self.resource_version.isdecimal() else 0

    @property
    def deletion_began(self) -> datetime | None:
        grace = timedelta(seconds=self.deletion_grace_period_seconds or 0)
        return self.deletion_timestamp and self.deletion_timestamp - grace


class NamedMetadata(Metadata):
    name: Identifier


class PodAnnotations(_Record):
    main_container: str = Field("", alias="kubectl.kubernetes.io/default-container")
    mirror_of: _Text = Field("", alias="kubernetes.io/config.mirror")


class PodMetadata(NamedMetadata):
    namespace: Identifier = "default"
    uid: _Text = ""
    """Only a pasted pod lacks it."""
    annotations: PodAnnotations = PodAnnotations()
    owner_references: tuple[Owner, ...] = ()
    finalizers: tuple[str, ...] = ()


class Condition(_Record):
    type: str = ""
    status: str = ""
    last_transition_time: Time | None = None
    last_heartbeat_time: Time | None = None


class Status(_Record):
    conditions: tuple[Condition, ...] = ()


class Object(_Record):
    metadata: Metadata
    status: Status = Status()

    @property
    def changed_at(self) -> datetime | None:
        """A watch event has no time of its own, so this is the latest that the object tells of."""
        return max(filter(None, self._times()), default=None)

    def _times(self) -> list[datetime | None]:
        metadata = self.metadata
        times = [metadata.creation_timestamp, metadata.deletion_began]
        times += [write.time for write in metadata.managed_fields]
        for condition in self.status.conditions:
            times += [condition.last_transition_time, condition.last_heartbeat_time]
        return times


class LeaseSpec(_Record):
    renew_time: Time | None = None
    lease_duration_seconds: int = Field(40, ge=0, le=MAX_DURATION_SECONDS)


class Lease(Object):
    spec: LeaseSpec = LeaseSpec()

    def _times(self) -> list[datetime | None]:
        return [*super()._times(), self.spec.renew_time]


class Taint(_Record):
    key: str = ""
    value: str = ""
    effect: str = ""
    time_added: Time | None = None


class NodeSpec(_Record):
    unschedulable: bool = False
    taints: tuple[Taint, ...] = ()


class Node(Object):
    metadata: NamedMetadata
    spec: NodeSpec = NodeSpec()

    @property
    def ready_condition(self) -> Condition | None:
        return next((each for each in self.status.conditions if each.type == "Ready"), None)

    @property
    def ready(self) -> str | None:
        """`False` is the kubelet's own word. `Unknown` means that it has stopped renewing its lease."""
        return None if (condition := self.ready_condition) is None else condition.status

    @property
    def out_of_service_taints(self) -> list[Taint]:
        """With one, an operator has vouched that the node is off. None counts while the node says otherwise."""
        return [taint for taint in self.spec.taints if taint.key == OUT_OF_SERVICE and self.ready != "True"]


class Toleration(_Record):
    key: str = ""
    operator: str = "Equal"
    value: str = ""
    effect: str = ""

    def covers(self, taint: Taint) -> bool:
        matches = self.key in ("", taint.key) and self.effect in ("", taint.effect)
        return matches and (self.operator == "Exists" or self.value == taint.value)


class Container(_Record):
    name: str = ""
    restart_policy: str = ""


class PodSpec(_Record):
    node_name: _Text = ""
    restart_policy: str = "Always"
    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    ephemeral_containers: tuple[Container, ...] = ()
    tolerations: tuple[Toleration, ...] = ()


class Termination(_Record):
    exit_code: int = 0
    finished_at: Time | None = None


class ContainerState(_Record):
    running: object = None
    terminated: Termination | None = None


class ContainerStatus(_Record):
    name: _Text = ""
    container_id: _Text = Field("", alias="containerID")
    state: ContainerState = ContainerState()


class PodStatus(Status):
    phase: Identifier | None = None
    container_statuses: tuple[ContainerStatus, ...] = ()
    """Init containers, and so native sidecars, are not among these."""
    init_container_statuses: tuple[ContainerStatus, ...] = ()
    ephemeral_container_statuses: tuple[ContainerStatus, ...] = ()

    @property
    def all_containers(self) -> tuple[ContainerStatus, ...]:
        return self.container_statuses + self.init_container_statuses + self.ephemeral_container_statuses


class Pod(Object):
    metadata: PodMetadata
    spec: PodSpec = PodSpec()
    status: PodStatus = PodStatus()

    @property
    def controller(self) -> Owner | None:
        return next((owner for owner in self.metadata.owner_references if owner.controller), None)

    @property
    def job(self) -> str:
        owner = self.controller
        kind, name = (owner.kind, owner.name) if owner else ("Pod", self.metadata.name)
        return f"{self.metadata.namespace}/{kind}/{name}"

    @property
    def task(self) -> str:
        """Names are used again, and uids are not readable."""
        return f"{self.metadata.name}/{self.metadata.uid}" if self.metadata.uid else self.metadata.name

    @property
    def terminating(self) -> bool:
        return self.metadata.deletion_timestamp is not None

    @property
    def ended(self) -> bool:
        return self.status.phase in ("Succeeded", "Failed")

    @property
    def last_exit(self) -> datetime | None:
        ends = (each.state.terminated for each in self.status.container_statuses)
        return max((end.finished_at for end in ends if end and end.finished_at), default=None)

    @property
    def running_containers(self) -> list[str]:
        """Their ids, less the runtime's name."""
        running = (each for each in self.status.all_containers if each.state.running is not None)
        return sorted(filter(None, (each.container_id.rpartition("://")[2] for each in running)))

    @property
    def is_settled(self) -> bool:
        """Whether every container has either ended, or runs under a known id."""
        spec = self.spec
        ended = sum(each.state.terminated is not None for each in self.status.all_containers)
        wanted = len(spec.containers) + len(spec.init_containers) + len(spec.ephemeral_containers)
        return ended + len(self.running_containers) == wanted

    @property
    def may_stay(self) -> bool:
        """Whether `why_it_stays` could ever give a reason."""
        tolerant = any(each.key in ("", OUT_OF_SERVICE) for each in self.spec.tolerations)
        return tolerant or (self.controller is not None and self.controller.kind in _BOUND_TO_NODE)

    def why_it_stays(self, taints: Sequence[Taint]) -> str | None:
        """Why Kubernetes would leave this pod on a node with these taints, or put it straight back."""
        if self.terminating or not taints:
            return None
        if self.controller is not None and self.controller.kind in _BOUND_TO_NODE:
            return f"it belongs to a {self.controller.kind}"
        if any(toleration.covers(taint) for toleration in self.spec.tolerations for taint in taints):
            return f"it tolerates {OUT_OF_SERVICE}"
        return None

    def _times(self) -> list[datetime | None]:
        return [*super()._times(), self.last_exit]
