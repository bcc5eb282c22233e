"""Which worker process may still hold each message.

Silence proves nothing: a worker that is frozen, busy in a solo pool or in a warm shutdown answers no question, and
still runs its tasks. A process is ruled out only when it says so itself, or when it has no connection to Redis.
"""

from collections import Counter
from dataclasses import dataclass, field

from trueup.bridges.celery.records import Message, Reply, Run, Survey, task_name

_UNNAMED = "/unnamed"
# For this long after its last reply, a worker whose connections have no name may be taking messages.
_UNNAMED_FOR = 600_000


@dataclass
class Delivery:
    message: Message
    holders: set[str] | None = None
    """The processes that have claimed it. With None, it may be any."""
    ruled_out: set[str] = field(default_factory=set)
    ours: bool = False
    """A worker that names its connections knows this kind of task, so it is not another application's."""
    started_on: str | None = None
    revoked: bool = False


@dataclass
class LooseRun:
    """A running task that Redis has no message of, as without `acks_late`."""

    run: Run
    task: str
    process: str
    revoked: bool = False


class Holdings:
    def __init__(self) -> None:
        self.survey = Survey(taken=0, replies=[], messages=[], connected=frozenset())
        self.deliveries: dict[str, Delivery] = {}
        self.loose_runs: dict[tuple[str, str, float], LooseRun] = {}
        self.heard: dict[str, int] = {}
        """Each process that is present, and when it last replied or else first appeared."""
        self._arrived: dict[str, float] = {}

    @property
    def unnamed(self) -> list[str]:
        return [process for process in self.heard if process.endswith(_UNNAMED)]

    def is_present(self, process: str) -> bool:
        """Nothing shows that an unnamed worker has ended."""
        return process in self.heard or process.endswith(_UNNAMED)

    def is_lost(self, delivery: Delivery) -> bool:
        if delivery.holders is None:
            return delivery.ours and delivery.ruled_out.issuperset(self.heard)
        return not any(map(self.is_present, delivery.holders - delivery.ruled_out))

    def take(self, survey: Survey) -> None:
        is_first = not self.survey.taken
        earlier, self.survey = self.deliveries, survey
        self.deliveries = {each.task: earlier.get(each.task) or Delivery(each) for each in survey.messages}
        self._note_processes(is_first)
        # A reply says nothing of a message that may have been delivered after it.
        asked = [delivery for task, delivery in self.deliveries.items() if task in earlier]
        copies = Counter(delivery.message.id for delivery in (earlier | self.deliveries).values())
        for reply in survey.replies:
            self._weigh(reply, asked, copies)
        self._note_loose_runs()
        revoked = frozenset[str]().union(*(reply.revoked for reply in survey.replies))
        for delivery in self.deliveries.values():
            delivery.revoked |= delivery.message.id in revoked
        for loose in self.loose_runs.values():
            loose.revoked |= loose.run.id in revoked

    def _note_processes(self, is_first: bool) -> None:
        now, heard = self.survey.taken, self.heard
        self.heard = {each: heard[each] for each in self.unnamed if now - heard[each] < _UNNAMED_FOR}
        self.heard |= {each: heard.get(each, now) for each in sorted(self.survey.connected)}
        for reply in self.survey.replies:
            self.heard |= {each: now for each in _speakers(reply) if self.is_present(each)}
        self._arrived = {each: self._arrived.get(each, 0 if is_first else now / 1000) for each in self.heard}

    def _weigh(self, reply: Reply, asked: list[Delivery], copies: Counter[str]) -> None:
        speakers = _speakers(reply)
        runs = sorted(reply.running or (), key=lambda run: run.time_start)
        running = {run.id: run for run in runs if not run.acknowledged}
        for delivery in asked:
            message = delivery.message
            run = running.get(message.id)
            runs_it = run is not None and _may_be_of(run, message)
            if runs_it or message.id in reply.waiting:
                delivery.ruled_out -= speakers
                if delivery.holders is not None or copies[message.id] == 1:
                    delivery.holders = (delivery.holders or set()) | speakers
                if runs_it and delivery.started_on is None:
                    delivery.started_on = min(speakers)
                continue
            # No question shows a task that waits for its rate limit.
            hidden = message.job in reply.rate_limited and delivery.started_on is None
            if run is not None or hidden or not reply.whole or len(speakers) > 1:
                continue
            if delivery.holders is None or speakers <= delivery.holders:
                delivery.ruled_out |= speakers
            delivery.ours |= bool(reply.processes) and message.job in reply.registered

    def _note_loose_runs(self) -> None:
        earlier, survey = self.loose_runs, self.survey
        messages = {message.id: message for message in sorted(survey.messages, key=lambda m: -m.delivered)}
        replies = [reply for reply in survey.replies if reply.running is not None]
        spoke = {process for reply in replies for process in _speakers(reply)}
        self.loose_runs = {
            key: loose for key, loose in earlier.items() if loose.process in self.heard.keys() - spoke
        }
        for reply in replies:
            for run in reply.running or ():
                if run.acknowledged or run.id not in messages or not _may_be_of(run, messages[run.id]):
                    key, process = (reply.worker, run.id, run.time_start), min(_speakers(reply))
                    # When its worker lost Redis, trueup was told that it had ended, so it needs a new name.
                    task = task_name(run.id, max(run.time_start, self._arrived.get(process, 0)))
                    self.loose_runs[key] = earlier.get(key) or LooseRun(run, task, process)


def _speakers(reply: Reply) -> frozenset[str]:
    return reply.processes or frozenset([reply.worker + _UNNAMED])


def _may_be_of(run: Run, message: Message) -> bool:
    """A run that began before the delivery is of an earlier one. The holder's own clock gives both times."""
    return run.time_start >= message.delivered - 1
