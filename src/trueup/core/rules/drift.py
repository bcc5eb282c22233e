"""Sets what a witness sees of a task against its record. Time plays no part here."""

from collections import Counter
from typing import Final, NamedTuple

from trueup.core.state.attempts import Attempt
from trueup.core.state.footprints import Copy, Footprint
from trueup.core.state.jobs import Job
from trueup.core.state.witnesses import Coverage, Sighting
from trueup.messages.reasons import Reason

_NO_FOOTPRINT: Final = Footprint("")


class Drift(NamedTuple):
    """Copies that should not be there. With no `reason`, nothing proves which should go."""

    reason: Reason | None
    copies: tuple[Copy, ...]
    why: str

    @property
    def is_orphan(self) -> bool:
        return self.reason not in (None, "surplus")


def nodes_of(attempt: Attempt) -> tuple[str, ...]:
    """Where its record puts it."""
    if attempt.footprint is not None and attempt.footprint.nodes:
        return attempt.footprint.nodes
    node = attempt.intended_node or attempt.reported_node
    return (node,) if node else ()


def is_at_home(sighting: Sighting, attempt: Attempt) -> bool:
    nodes = nodes_of(attempt)
    return not nodes or sighting.node in nodes


def namespace_of(sighting: Sighting) -> str | None:
    """A bridge's jobs begin with their namespace."""
    namespace, slash, _ = sighting.job.partition("/")
    return sighting.seen.namespace or (namespace if slash else None)


def drift_of(
    sighting: Sighting, job: Job, record: Attempt | None, coverage: Coverage, grace: int
) -> Drift | None:
    footprint = (record and record.footprint) or _NO_FOOTPRINT
    work = tuple(
        copy for copy in sighting.seen.copies if not copy.helper and copy.part not in footprint.spare_parts
    )
    if not work or (record is not None and (record.left_alone or record.adopted)):
        return None
    if record is None or record.want is None:
        if sighting.seen.local or not _would_have_a_record(sighting, coverage):
            return None
        return Drift("unknown_task", work, "the scheduler has no record of it")
    if footprint.spare:
        return None
    if unwanted := _why_unwanted(job, record):
        if sighting.seen.local:
            return _extra_copies(work, (), record, footprint)
        return Drift(unwanted[0], work, unwanted[1])
    earlier = tuple(copy for copy in work if _is_of_earlier_run(copy, record, footprint, grace))
    if is_at_home(sighting, record):
        return _extra_copies(work, earlier, record, footprint)
    where = f"the scheduler has it {record.want} on {nodes_of(record)[0]}"
    if earlier:
        return Drift("not_assigned", earlier, f"it is left from an earlier run, and {where}")
    # The witness may only have been given the wrong name for its node.
    return Drift(None, work, where)


def _would_have_a_record(sighting: Sighting, coverage: Coverage) -> bool:
    scope, namespace = coverage.scope, namespace_of(sighting)
    if coverage.system is None:
        return sighting.seen.job is not None
    assert scope is not None
    return not coverage.untraced and (
        scope.namespaces is None or namespace is None or namespace in scope.namespaces
    )


def _why_unwanted(job: Job, record: Attempt) -> tuple[Reason, str] | None:
    may_be_a_retry = record.wanted and (record.retry or record.reopened or record.alive_after_end)
    if record.outcome is not None and not may_be_a_retry:
        return "zombie", f"its record says that it ended {record.outcome}"
    if not record.wanted and record.want != "queued":
        return "not_wanted", f"the scheduler has it {record.want}" + " and on hold" * record.hold
    if job.stopped:
        return "job_stopped", f"{job.job} is stopped"
    if record.want == "queued":
        return "not_assigned", "the scheduler has it queued"
    return None


def _is_of_earlier_run(copy: Copy, record: Attempt, footprint: Footprint, grace: int) -> bool:
    """A bridge's task may inherit its attempt from another's environment, so there only its age counts."""
    if footprint is _NO_FOOTPRINT:
        return copy.attempt is not None and copy.attempt < record.number
    if copy.started is None or footprint.started is None:
        return False
    return (footprint.started - copy.started).total_seconds() * 1000 > grace


def _extra_copies(
    work: tuple[Copy, ...], earlier: tuple[Copy, ...], record: Attempt, footprint: Footprint
) -> Drift | None:
    # Age rests on two clocks, so on a node that wants the task it is no proof by itself.
    if replaced := tuple(
        copy for copy in earlier if copy.attempt is not None and copy.attempt < record.number
    ):
        return Drift(
            "surplus", replaced, f"it is left from an earlier attempt, and attempt {record.number} is wanted"
        )
    if len(work) == 1:
        return None
    owned_parts = {copy.part for copy in work if copy.owned}
    if disowned := tuple(copy for copy in work if copy.owned is False and copy.part in owned_parts):
        return Drift(
            "surplus", disowned, "it runs twice, and the scheduler's agent controls only the other copy"
        )
    if unlisted := _unlisted(work, footprint):
        return Drift("surplus", unlisted, "it runs twice, and the record names only the newer copy")
    unproved = "it runs twice, and nothing proves which copy the scheduler owns"
    if 0 < len(earlier) < len(work):
        return Drift(None, earlier, unproved)
    parts = Counter(copy.part for copy in work if copy.part is not None)
    doubled = tuple(copy for copy in work if copy.part is not None and parts[copy.part] > 1)
    return Drift(None, doubled, unproved) if doubled else None


def _unlisted(work: tuple[Copy, ...], footprint: Footprint) -> tuple[Copy, ...]:
    """A record may be behind. Then it names a copy that is gone, or leaves out one that is newer than all it names."""
    listed = [copy.started for copy in work if copy.id in footprint.copies and copy.started is not None]
    if not listed or len(listed) < len(footprint.copies):
        return ()
    return tuple(
        copy
        for copy in work
        if copy.id not in footprint.copies and copy.started is not None and copy.started < max(listed)
    )
