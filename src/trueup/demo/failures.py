"""The five failures. Each sets a job up, breaks it while trueup is paused, and says what must follow."""

import shutil
from collections.abc import Awaitable, Callable

from trueup.demo.cluster import SLEEP, Cluster, Failed
from trueup.demo.scene import Scene, say
from trueup.messages import Status


async def unknown_tasks(cluster: Cluster, scene: Scene) -> None:
    cluster.define("web", count=1)
    await cluster.until("web runs", lambda: cluster.runs("web", 1))

    await cluster.pause(True)
    await cluster.launch_stray("web", "stray-1", "n1")
    await cluster.launch_stray("web", "stray-2", "n2")
    cluster.define("web", count=2)
    await cluster.until("web's count is 2", lambda: cluster.count_events("job", job="web", count=2))
    await scene.failure_caused(
        "Two web processes start behind the scheduler's back. The job has room for one.", "web"
    )

    await scene.repaired(
        "web has 2 processes, and a record of each",
        lambda: cluster.runs("web", 2) and cluster.records().task("web", "stray-1"),
        "adopt unknown_task",
        "kill unknown_task",
    )


async def queue_and_pool_disagree(cluster: Cluster, scene: Scene) -> None:
    cluster.define("queue", kind="batch", tasks={"dropped": {}, "crashed": {}})
    await cluster.until("the queue's work runs", lambda: cluster.runs("queue", 2))
    dropped, crashed = cluster.item("queue", "dropped"), cluster.item("queue", "crashed")

    await cluster.pause(True)
    program = cluster.machine.directory / SLEEP[0]
    cluster.define(
        "queue", kind="batch", tasks={"crashed": {}, "unstarted": {"command": [str(program), *SLEEP[1:]]}}
    )
    if running := cluster.process(crashed):
        running.process.kill()
    await cluster.until(
        "two tasks have failed", lambda: cluster.count_events("status", job="queue", state="failed") >= 2
    )
    program.symlink_to(shutil.which(SLEEP[0]) or SLEEP[0])
    await scene.failure_caused(
        "One task is dropped from the queue but runs on, one crashes, and one dies before it starts.", "queue"
    )

    await scene.repaired(
        "only the work that never started runs again",
        lambda: (
            cluster.runs("queue", 1)
            and cluster.process(cluster.item("queue", "unstarted"))
            and cluster.closed_as(dropped, "killed")
            and cluster.closed_as(crashed, None)
        ),
        "kill not_wanted",
        "finalize exited",
        "cancel exited",
        "requeue exited",
    )


async def too_many_replacements(cluster: Cluster, scene: Scene) -> None:
    cluster.define("render", kind="batch", count=2)
    await cluster.until("render runs", lambda: cluster.runs("render", 2))

    await cluster.pause(True)
    failing, vanishing = (running.process for running in cluster.machine.tasks("render"))
    # With its parent gone, nothing records how the process ended.
    if keeper := vanishing.parent():
        keeper.kill()
    for process in (failing, vanishing):
        process.kill()
    cluster.define("render", kind="batch", count=1)
    await cluster.until(
        "one task has failed, one is lost and the count is 1",
        lambda: (
            all(cluster.count_events("status", job="render", state=state) for state in ("failed", "lost"))
            and cluster.count_events("job", job="render", count=1)
        ),
    )
    await scene.failure_caused(
        "One task fails and one is lost, just as the job's count falls to 1.", "render"
    )

    (kept,) = (task for task in cluster.records().tasks_of("render") if task.slot == 0)
    await scene.repaired(
        "two dead tasks, one replacement",
        lambda: (
            cluster.runs("render", 1) and sum(t.wanted for t in cluster.records().tasks_of("render")) == 1
        ),
        "requeue exited"
        if cluster.count_events("status", task=kept.name, state="failed")
        else "requeue lost",
        "cancel surplus",
    )


async def zombie_blocks_successor(cluster: Cluster, scene: Scene) -> None:
    cluster.define("etl", kind="batch", tasks={"extract": {}, "load": {"after": "extract"}})
    await cluster.until(
        "extract runs and load waits",
        lambda: cluster.runs("etl", 1) and cluster.count_events("intent", job="etl", want="assigned") >= 2,
    )
    extract, load = cluster.item("etl", "extract"), cluster.item("etl", "load")

    await cluster.pause(True)
    reports = (
        Status(job="etl", task=extract.name, node=extract.node, state=s) for s in ("complete", "running")
    )
    await cluster.client.publish(*reports)
    await scene.failure_caused(
        'extract is reported complete, then "running" again, and its process lingers. load waits for it.',
        "etl",
    )

    await scene.repaired(
        "the outcome stands, the zombie is gone, and its successor runs",
        lambda: cluster.runs("etl", 1) and cluster.process(load) and cluster.closed_as(extract, "complete"),
        "release predecessor_ended",
        "finalize exited",
        "kill zombie",
    )


async def clean_up_deletes_too_much(cluster: Cluster, scene: Scene) -> None:
    await cluster.pause(True)
    for job in ("leftover", "trainer"):
        cluster.define(job, policy={"job_retention": 1})
    cluster.define_group("gpus", "trainer", "gpu=yes")
    await cluster.until("the group is known", lambda: cluster.count_events("group", group="gpus"))
    await scene.failure_caused(
        "Two idle jobs are due for clean-up, but trainer belongs to a group that has no host yet.",
        "leftover",
        "trainer",
    )

    await scene.expect(
        "the unused job is deleted", lambda: not cluster.records().job("leftover"), "reap unused"
    )
    if not cluster.records().job("trainer"):
        raise Failed("the group's job was deleted")
    say("then", "The group's first host arrives.")
    cluster.start_agent("n3", "gpu=yes")
    await scene.repaired(
        "the group's job was kept, and runs on its first host",
        lambda: cluster.runs("trainer", 1) and [r.node for r in cluster.machine.tasks("trainer")] == ["n3"],
        "reap unused",
        "place group",
    )


FAILURES: dict[str, Callable[[Cluster, Scene], Awaitable[None]]] = {
    "Tasks that the scheduler does not know": unknown_tasks,
    "The queue and the pool disagree": queue_and_pool_disagree,
    "Too many replacements": too_many_replacements,
    "A zombie blocks its successor": zombie_blocks_successor,
    "Clean-up deletes what is needed": clean_up_deletes_too_much,
}
