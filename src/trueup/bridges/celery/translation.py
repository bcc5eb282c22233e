"""Surveys of Celery, as trueup's events.

A task that only waits, in a queue or in a worker, is left out: no rule has anything to ask of it.
"""

from collections import Counter
from collections.abc import Iterator
from functools import partial

from trueup.bridges.celery.holdings import Delivery, Holdings
from trueup.bridges.celery.records import Survey, worker_of
from trueup.bridges.sdk import Advice, Fields, NodeState, Problem, SchedulerView, Summary, Task, Update
from trueup.messages import Command

# Stands for a holder that was gone before it could be asked, so that `at_most_one` waits for a fence there too.
_UNSEEN_WORKER = "unseen-worker"
_LEAST_SILENCE = 30.0
_ADVICE = {
    "requeue": Advice(
        "no worker holds it any more, and Redis keeps it until the visibility timeout",
        "`trueup bridge celery --apply` puts it back in its queue",
    ),
    "finalize": Advice(
        "it was revoked and no worker holds it, but Redis will deliver it again",
        "`trueup bridge celery --apply` drops its message",
    ),
    "kill": Advice("it was revoked, and still runs", "celery control terminate SIGKILL ID"),
}


class CeleryTranslation(SchedulerView):
    def __init__(self, epoch: int, patience: float, holdings: Holdings) -> None:
        super().__init__(epoch, patience)
        self.job_settings = self.job_settings.model_copy(update={"rerun": True})
        self._holdings, self._silence = holdings, 1000 * max(patience, _LEAST_SILENCE)
        self._acks_early: dict[str, bool] = {}

    def parse(self, part: Fields) -> Update:
        survey = Survey.model_validate(part)
        return Update(partial(self._take, survey), time=survey.taken)

    def summary(self) -> Summary:
        survey = self._holdings.survey
        replied = {reply.worker for reply in survey.replies if reply.whole}
        silent = sorted({worker_of(process) for process in survey.connected} - replied)
        notes = [f"all that {worker} holds: it is silent, or accepts more than JSON" for worker in silent]
        read = {"worker": len(self._holdings.heard), "unacknowledged task": len(survey.messages)}
        return Summary(read, [*survey.unchecked, *notes])

    def advise(self, command: Command) -> Advice | None:
        return _ADVICE.get(command.action)

    def has_left(self, node: str) -> bool:
        return self.node_state(node) in (None, "gone")

    def _take(self, survey: Survey) -> None:
        holdings = self._holdings
        holdings.take(survey)
        states: dict[str, NodeState] = dict.fromkeys(self.nodes, "gone")
        tasks = {}
        for task, lost in self._tasks_now():
            tasks[task.job, task.task] = task
            if task.node is not None and states.get(task.node) != "unknown":
                states[task.node] = "down" if lost else "unknown"
        for process, heard in holdings.heard.items():
            states[process] = "up" if survey.taken - heard < self._silence else "unknown"

        # A node is there before its tasks are, and they leave before it does.
        for node in (node for node, state in states.items() if state != "gone"):
            self.put_node(node, states[node])
        for task in tasks.values():
            self.put_task(task)
        for task in self.tasks():
            if (task.job, task.task) not in tasks:
                self.remove_task(task.job, task.task)
        for node in (node for node, state in states.items() if state == "gone"):
            self.put_node(node, "gone")
        self.set_problems("celery", self._problems_now(survey))

    def _tasks_now(self) -> Iterator[tuple[Task, bool]]:
        """Each one, and whether it is lost."""
        for name, delivery in self._holdings.deliveries.items():
            task = Task(delivery.message.job, name, "queued", None, attempt=delivery.message.reruns)
            if delivery.started_on is not None:
                want = "stopping" if delivery.revoked else "running"
                task = task._replace(want=want, state="running", node=delivery.started_on)
            if self._holdings.is_lost(delivery):
                yield self._as_lost(task, delivery), True
            elif task.state is not None or self.find_task(task.job, name) is not None:
                yield task, False
        for loose in self._holdings.loose_runs.values():
            want = "stopping" if loose.revoked else "running"
            yield Task(loose.run.name, loose.task, want, "running", loose.process), False

    def _as_lost(self, task: Task, delivery: Delivery) -> Task:
        """Only a worker's own word makes it `lost`. Otherwise its node is down, which is no proof that it is off."""
        node = task.node or min(delivery.holders or [_UNSEEN_WORKER])
        want = "stopping" if delivery.revoked else "running" if task.state else "assigned"
        return task._replace(want=want, node=node, state="lost" if node in delivery.ruled_out else task.state)

    def _problems_now(self, survey: Survey) -> Iterator[Problem]:
        for process in self._holdings.unnamed:
            why = f"{worker_of(process)} does not name its connections to Redis, so its death cannot be seen"
            fix = "give it the `client_name` that the guide to Celery shows"
            yield Problem("worker_unnamed", why, fix, job="celery", node=process)
        runs = [run for reply in survey.replies for run in reply.running or ()]
        self._acks_early |= {run.name: run.acknowledged for run in runs}
        for job in (job for job, early in self._acks_early.items() if early):
            why = "Celery deletes its message as it starts, so it cannot run again if its worker dies"
            yield Problem("acks_early", why, "set `acks_late`, if it is safe to run twice", job=job)
        for (job, task), count in Counter((run.name, run.id) for run in runs).items():
            if count > 1:
                fix = "raise `visibility_timeout`, and set `worker_cancel_long_running_tasks_on_connection_loss`"
                yield Problem("runs_twice", "several copies of it are running", fix, job=job, task=task)
