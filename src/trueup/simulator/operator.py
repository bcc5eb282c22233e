"""The operator, who answers the findings that wait for one."""

from trueup.messages import Finding, Node
from trueup.simulator.journal import Journal
from trueup.simulator.scheduler import Scheduler
from trueup.simulator.truth import AttemptId


def answer(finding: Finding, scheduler: Scheduler, journal: Journal) -> None:
    world = scheduler.world
    if finding.kind == "reused_id":
        # Nothing repairs such an attempt, so its record is closed by hand. A zombie whose record a restore has
        # brought back looks the same, as does a task that has moved.
        attempt = AttemptId(finding.job or "", finding.task or "", finding.attempt or 0)
        if attempt in world.truth.written_off:
            scheduler.close(attempt)
        elif attempt in world.truth.muddled:
            world.clock.after(world.seconds(30, 60), scheduler.close, attempt)
    elif (
        finding.by == "not_fenced" or finding.kind in ("node_unheard", "stuck")
    ) and finding.node in world.truth.departed:
        journal.send(Node(node=finding.node, state="gone"))
