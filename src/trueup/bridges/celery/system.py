"""A running Celery application: surveys of its workers and its Redis, and the calls that carry commands out."""

import asyncio
import re
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any, TypeVar

from trueup.bridges.celery.broker import FAILURES, Answers, Broker
from trueup.bridges.celery.holdings import Holdings
from trueup.bridges.celery.records import Reply, Run, worker_of
from trueup.bridges.celery.translation import CeleryTranslation
from trueup.bridges.sdk import Fields, TrueupError, clipped, counted
from trueup.bridges.sdk.live import ClusterIdentity, Gap, Plan, Refused, Sink, System
from trueup.messages import Command

_T = TypeVar("_T")
# A task moves through the first three in this order, so it cannot slip between two of them.
_QUESTIONS: dict[str, Fields] = {
    "scheduled": {},
    "reserved": {},
    "active": {"safe": True},
    "revoked": {},
    "registered": {"taskinfoitems": ["rate_limit"], "builtins": True},
}
_FRESH_SECONDS = 15.0


class Celery(System):
    def __init__(self, url: str, options: Mapping[str, Any], every: float) -> None:
        self._broker, self.poll_seconds = Broker(url, options), every
        self.name = f"Celery at {self._broker.address}"
        # kombu is for one thread at a time.
        self._thread = ThreadPoolExecutor(1)
        # It outlasts a gap, since a worker that has fallen silent cannot say again what it holds.
        self._holdings = Holdings()
        self._surveying = asyncio.Lock()
        self._sink: Sink | None = None
        self._surveyed = 0.0
        self._json_only: dict[str, bool] = {}

    @asynccontextmanager
    async def connect(self, epoch: int, patience: float) -> AsyncIterator[CeleryTranslation]:
        try:
            await self._call(self._broker.open)
            self._idle_timeout = await self._call(self._broker.idle_timeout)
            if self._idle_timeout:
                raise TrueupError(
                    f"Redis closes connections that are idle for {self._idle_timeout} s, so a worker that is only "
                    "silent would look dead: set its `timeout` to 0"
                )
            self._sink = None
            yield CeleryTranslation(epoch, patience, self._holdings)
        finally:
            self._thread.submit(self._broker.close)

    async def identity(self) -> ClusterIdentity:
        return ClusterIdentity(self._broker.address)

    async def list_all(self, sink: Sink) -> None:
        async with self._surveying:
            # Replies count only for messages that an earlier survey has found.
            for _ in range(1 if self._sink else 2):
                sink.listed(await self._call(self._survey))
            self._sink, self._surveyed = sink, time.monotonic()

    async def plan(self, command: Command) -> Plan:
        if command.action not in ("requeue", "finalize", "kill"):
            raise Refused(
                f"the bridge has no call for {command.action}; the task is left to the visibility timeout"
            )
        holdings, broker = self._holdings, self._broker
        # A dead worker may have held thousands of messages, which share a survey while no worker comes or goes.
        if self._sink and (
            command.action == "kill"
            or time.monotonic() - self._surveyed > _FRESH_SECONDS
            or await self._call(broker.connected) != holdings.survey.connected
        ):
            await self.list_all(self._sink)
        if command.action == "kill":
            return self._kill(command)
        if (delivery := holdings.deliveries.get(command.task or "")) is None:
            return Plan("do nothing: Redis no longer has this delivery")
        if not holdings.is_lost(delivery):
            raise Refused("a worker that is connected may still hold it")
        message = delivery.message
        if delivery.revoked:
            return Plan(
                f"drop the message of {message.id}, which is revoked",
                partial(self._call, broker.drop, message),
            )
        if command.action == "finalize":
            raise Refused("it is not revoked")
        if (queue := await self._call(broker.queue_of, message)) is None:
            raise Refused("its message is gone, or its route does not lead to just one queue")
        return Plan(
            f"put {message.id} back in the queue {queue}",
            partial(self._call, broker.put_back, message, queue),
        )

    def _kill(self, command: Command) -> Plan:
        task_id, worker = (command.task or "").rpartition("/")[0], worker_of(command.node or "")
        reply = next((reply for reply in self._holdings.survey.replies if reply.worker == worker), None)
        if reply is None or reply.running is None:
            raise TrueupError(f"{worker} does not answer")
        if all(run.id != task_id for run in reply.running):
            return Plan("do nothing: the task has ended")
        if task_id not in reply.revoked:
            raise Refused(f"{worker} does not have it as revoked")

        async def call() -> None:
            # Celery forgets a task at the first signal, so a gentler one could never be followed up.
            order = {"revoke": {"task_id": task_id, "terminate": True, "signal": "SIGKILL"}}
            answers, _ = await self._call(self._broker.ask, order, {worker}, {"revoke": {worker}})
            said = answers.get(worker, {}).get("revoke")
            if not said or any("ok" not in each for each in said):
                raise TrueupError(f"{worker} did not terminate it: {clipped(str(said or 'no answer'), 200)}")

        return Plan(f"terminate {task_id} on {worker} with SIGKILL", call)

    def _survey(self) -> Fields:
        broker = self._broker
        before = broker.connected()
        answers, not_json = self._ask_workers(before)
        messages, not_tasks = broker.messages()
        connected, replies = broker.connected(), []
        for worker, said in answers.items():
            processes = frozenset(each for each in before | connected if worker_of(each) == worker)
            # A worker whose answer makes no sense counts as silent.
            with suppress(ValueError, LookupError, TypeError, AttributeError):
                replies.append(_reply(worker, processes, said))
        unchecked = {
            f"{counted(not_json, 'answer')} of workers, since `task_serializer` is not json": not_json,
            f"{counted(not_tasks, 'unacknowledged message')} that cannot be read as a task": not_tasks,
            "whether Redis closes idle connections": self._idle_timeout is None,
        }
        return {
            "taken": time.time_ns() // 1_000_000,
            "replies": replies,
            "messages": messages,
            "connected": connected,
            "unchecked": [sentence for sentence, applies in unchecked.items() if applies],
        }

    def _ask_workers(self, connected: frozenset[str]) -> tuple[Answers, int]:
        """Only a worker that accepts nothing but JSON is asked what waits in it.

        That answer holds the tasks' arguments, and a worker that fails to encode them answers nobody ever again.
        """
        self._json_only = {each: safe for each, safe in self._json_only.items() if each in connected}
        workers, new = set(map(worker_of, connected)), connected - self._json_only.keys()
        safe = workers - {worker_of(each) for each in connected if not self._json_only.get(each)}
        only = {"scheduled": safe, "reserved": safe, "conf": set(map(worker_of, new))}
        answers, not_json = self._broker.ask(_QUESTIONS | {"conf": {}}, workers, only)
        namesakes = Counter(map(worker_of, connected))
        for process in new:
            settings = answers.get(worker_of(process), {}).get("conf", ())
            if len(settings) >= namesakes[worker_of(process)]:
                self._json_only[process] = all(map(_accepts_only_json, settings))
        return answers, not_json

    async def _call(self, function: Callable[..., _T], *arguments: object) -> _T:
        try:
            return await asyncio.get_running_loop().run_in_executor(self._thread, function, *arguments)
        except FAILURES as error:
            raise Gap(f"cannot reach {self.name}: {clipped(str(error), 300)}") from None


def _accepts_only_json(settings: Any) -> bool:
    """The name may have a prefix or be in capitals, and a set comes as its text. By default it is so."""
    if not isinstance(settings, dict) or "error" in settings:
        return False
    given = [
        value for name, value in settings.items() if re.search(r"(?<!result_)accept_content$", name.lower())
    ]
    return set(re.findall(r"[\w/-]+", str(given))) <= {"json", "application/json"}


def _reply(worker: str, processes: frozenset[str], said: Mapping[str, list[Any]]) -> Reply:
    """Takes only names and ids. An answer that is no list is an error of the worker's."""
    lists = {
        question: [each for each in said.get(question, ()) if isinstance(each, list)]
        for question in _QUESTIONS
    }
    items = {question: [item for each in answers for item in each] for question, answers in lists.items()}
    registered = [entry.partition(" [rate_limit=") for entry in items["registered"]]
    return Reply(
        worker=worker,
        processes=processes,
        whole=all(len(answers) == 1 for answers in lists.values()),
        # `name` is the one to show, which a task may change.
        running=[Run.model_validate(run | {"name": run["type"]}) for run in items["active"]]
        if lists["active"]
        else None,
        waiting=frozenset(
            str(each.get("request", each)["id"]) for each in items["scheduled"] + items["reserved"]
        ),
        revoked=frozenset(map(str, items["revoked"])),
        registered=frozenset(name for name, _, _ in registered),
        rate_limited=frozenset(name for name, limited, _ in registered if limited),
    )
