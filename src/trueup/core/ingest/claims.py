"""What a node has signed counts only for work on that node.

A report on any other attempt is kept aside as a **claim**, and counts once the record names that node. A report on
an attempt that the scheduler does not want anywhere is **hearsay**: it can get that node's copy killed, and no more.
"""

from typing import Final, get_args

from trueup.core.engine.job_context import JobContext
from trueup.core.state.attempts import Attempt, Claim
from trueup.messages.fields import Outcome

_OUTCOMES: Final = get_args(Outcome)
_MAX_CLAIMS: Final = 4


def admit(state: JobContext, attempt: Attempt, claim: Claim) -> str | None:
    """What a signed report counts as. None if it is kept aside."""
    node, reported = claim.node, claim.state
    if attempt.claims:
        attempt.claims = tuple(each for each in attempt.claims if each.node != node)
        state.enqueue_review(attempt)
    vouched = node == (attempt.intended_node or (None if attempt.hearsay else attempt.reported_node))
    if not vouched and not _may_be_hearsay(attempt, node):
        _keep_aside(attempt, claim)
        state.enqueue_review(attempt)
        return None
    attempt.signed_by, attempt.hearsay = node, not vouched
    state.table.save(attempt)
    if attempt.hearsay and attempt.want is not None and reported in _OUTCOMES:
        # That is how this node's copy has ended, and not the attempt.
        return "lost"
    if reported == "complete" and attempt.outcome is None and _would_displace(state, attempt):
        attempt.completed_late = True
        why = f"{node} reports it complete, but its work has gone to another attempt, which goes on"
        state.report("not_its_work", why, **attempt.names())
    return reported


def on_unsigned_report(attempt: Attempt, node: str | None) -> None:
    """Whoever may write to the journal itself outranks hearsay."""
    if node not in (None, attempt.signed_by):
        _take_back(attempt, had_record=attempt.want is not None)
    elif node is not None:
        attempt.hearsay = False


def on_record(attempt: Attempt, had_record: bool, earlier_node: str | None) -> Claim | None:
    """After an intent. Returns the claim that counts from now on, if there is one."""
    node, signer = attempt.intended_node, attempt.signed_by
    if signer is not None and signer == node:
        attempt.hearsay = False
    elif attempt.hearsay:
        if not (_may_be_hearsay(attempt, signer) and (had_record or attempt.outcome is None)):
            _take_back(attempt, had_record)
    elif signer is not None and node != earlier_node and attempt.reported_node == signer:
        _take_back(attempt, had_record)
    for claim in attempt.claims:
        if claim.node == node or (claim.is_alive and _may_be_hearsay(attempt, claim.node)):
            attempt.claims = tuple(each for each in attempt.claims if each is not claim)
            # That it was not there before it was sent there proves nothing.
            return None if claim.state == "lost" else claim
    return None


def _may_be_hearsay(attempt: Attempt, node: str | None) -> bool:
    unplaced = attempt.intended_node is None and attempt.want in (None, "finished") and not attempt.exempt
    return unplaced and (attempt.signed_by == node if attempt.hearsay else attempt.report is None)


def _keep_aside(attempt: Attempt, claim: Claim) -> None:
    attempt.claims = (*attempt.claims, claim)[-_MAX_CLAIMS:]
    if attempt.node is None and claim.is_alive:
        # It is somewhere, so no inventory up to now may help to prove that it is nowhere.
        attempt.placed_at = max(attempt.placed_at, claim.time + 1)


def _take_back(attempt: Attempt, had_record: bool) -> None:
    """The attempt is not, or no longer, on the node that has reported it. An outcome under a record stands."""
    node = attempt.signed_by
    said: str | None = attempt.state
    if attempt.hearsay and not had_record and attempt.outcome is not None:
        said, attempt.outcome, attempt.failure = attempt.outcome, None, None
    if attempt.outcome is None:
        if node is not None and said is not None and attempt.report is not None:
            _keep_aside(attempt, Claim(node, said, attempt.report.time))
        attempt.state = attempt.reported_node = attempt.running_since = None
    attempt.signed_by = attempt.report = None
    attempt.hearsay = attempt.missing = attempt.alive_after_end = False


def _would_displace(state: JobContext, attempt: Attempt) -> bool:
    """A completed slot counts as a task for good, so a retired attempt could make its replacement surplus."""
    job = state.job(attempt.job)
    if attempt.wanted or attempt.want is None or not job.batch or job.count is None:
        return False
    slot = None if attempt.slot is None else state.find_slot(job.job, attempt.slot)
    return job.active >= job.count or (slot is not None and slot.active > 0)
