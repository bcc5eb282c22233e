"""The operator, who answers the findings that wait for one."""

from trueup.messages import Finding, Node
from trueup.simulator.config import SECOND
from trueup.simulator.journal import Journal
from trueup.simulator.scheduler import Scheduler
from trueup.simulator.truth import AttemptId

_LOOKS_AGAIN_AFTER = 60 * SECOND


def answer(finding: Finding, scheduler: Scheduler, journal: Journal) -> None:
    world = scheduler.world
    if finding.kind == "reused_id":
        # Nothing repairs such an attempt, so its record is closed by hand. A zombie whose record a restore has
        # brought back looks the same, as does a task that has moved.
        attempt = AttemptId(finding.job or "", finding.task or "", finding.attempt or 0)
        if attempt in world.truth.written_off:
            scheduler.close(attempt)
        elif attempt in world.truth.muddled:
            world.clock.after(world.seconds(30, 60), _close_for_good, scheduler, attempt)
    elif (
        finding.by == "not_fenced" or finding.kind in ("node_unheard", "stuck")
    ) and finding.node in world.truth.departed:
        journal.send(Node(node=finding.node, state="gone"))


def _close_for_good(scheduler: Scheduler, attempt: AttemptId, again: bool = False) -> None:
    """A restore can bring the record back, and the finding is not given twice."""
    record = scheduler.database.record_of(attempt)
    if not again or (record is not None and record.wanted):
        scheduler.close(attempt)
    if scheduler.world.faults_active:
        scheduler.world.clock.after(_LOOKS_AGAIN_AFTER, _close_for_good, scheduler, attempt, True)
