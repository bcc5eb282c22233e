"""One survey of a Celery application. It names tasks and workers, and holds no task's arguments."""

from trueup.bridges.sdk import Identifier, SystemRecord, WholeNumber


class Message(SystemRecord):
    """One that some worker has taken from its queue, and has not acknowledged. Redis does not say which worker."""

    id: Identifier
    job: Identifier
    tag: Identifier
    delivered: float
    """In Unix seconds, by that worker's clock."""
    reruns: WholeNumber = 0

    @property
    def task(self) -> str:
        return task_name(self.id, self.delivered)


class Run(SystemRecord):
    id: Identifier
    name: Identifier
    time_start: float = 0.0
    acknowledged: bool = False


class Reply(SystemRecord):
    """What the workers of one name say of themselves."""

    worker: Identifier
    processes: frozenset[Identifier] = frozenset()
    """Those of that name that are connected. Any of them may be the one that spoke."""
    whole: bool = True
    """Every question got just one answer."""
    running: list[Run] | None = None
    waiting: frozenset[str] = frozenset()
    revoked: frozenset[str] = frozenset()
    registered: frozenset[str] = frozenset()
    rate_limited: frozenset[str] = frozenset()


class Survey(SystemRecord):
    """The replies were gathered first, then the messages, and last the connections."""

    taken: WholeNumber
    replies: list[Reply]
    messages: list[Message]
    connected: frozenset[Identifier]
    """Each worker process that has a connection to Redis, as `WORKER/TOKEN`."""
    unchecked: tuple[str, ...] = ()


def task_name(task_id: str, seconds: float) -> str:
    """A retry or a redelivery has the same id, and is another run."""
    return f"{task_id}/{round(seconds * 1e6)}"


def worker_of(process: str) -> str:
    return process.rpartition("/")[0]
