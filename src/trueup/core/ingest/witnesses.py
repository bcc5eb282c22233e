"""The cluster stage's part in witnessing: it keeps what each witness sees, and passes each change to its job."""

from typing import Final

from msgspec import structs

from trueup.core.engine.cluster_context import ClusterContext
from trueup.core.engine.commands import update_commands
from trueup.core.engine.context import ScanKind
from trueup.core.engine.review import Review
from trueup.core.ingest.heartbeats import check_fence
from trueup.core.rules import reaping, witnesses
from trueup.core.state import footprints, keys
from trueup.core.state.footprints import stored
from trueup.core.state.keys import name
from trueup.core.state.witnesses import UNKNOWN_JOB, Coverage, Owner, Owners, Seen, Witness, seen_on
from trueup.messages import Scope, SeenTask, Sync, WitnessHeartbeat, WitnessInventory, WitnessStatus
from trueup.messages.internal import AnyEvent, Origin
from trueup.messages.limits import MAX_NAME_LENGTH
from trueup.messages.sightings import Covered, KnownAs, LookWanted, Sighted, Untraced, WitnessReport

# What a task holds moves all the time, and each change that is passed on is a record in the journal.
_STEP: Final = 1.25
# They share a row. Only a scheduler that gives one name to many open records has more than a few.
_MOST_OWNERS: Final = 100


def receive(state: ClusterContext, event: AnyEvent, origin: Origin | None) -> bool:
    """Returns whether the event was about witnesses."""
    match event:
        case WitnessHeartbeat() | WitnessStatus() | WitnessInventory():
            _on_word(state, event)
        case KnownAs():
            _on_known_as(state, event)
        case Untraced() if origin:
            _on_untraced(state, event, origin.partition)
        case LookWanted() if origin:
            witness = state.table.named(Witness, event.node)
            if witness is not None and origin.partition not in witness.wanted_by:
                witness.wanted_by += (origin.partition,)
                state.table.save(witness)
        case _:
            return False
    return True


def on_sync(state: ClusterContext, event: Sync) -> None:
    """The partitions have its scope before it confirms anything."""
    coverage, latest = state.table.get(Coverage, Coverage.TAG), state.counters.sync
    if coverage is None or (latest is not None and latest.epoch > event.epoch):
        return
    scope = stored(footprints.Scope, event.scope) if event.scope else None
    if not coverage.synced_at:
        coverage.synced_at = state.event_time
        state.table.save(coverage)
    if scope != coverage.scope:
        coverage.scope = scope
        _announce_coverage(state, coverage)


def visit(state: ClusterContext, kind: str, row: Seen) -> None:
    """In a scan: either an inventory may have left it out, or its records have changed."""
    witness = state.table.named(Witness, row.node)
    if kind != ScanKind.OMIT:
        _pass_on(state, row, changed=False)
    elif witness is None or row.listed_in != witness.inventories:
        _drop(state, row)


def review_witness(state: ClusterContext, witness: Witness) -> None:
    """It comes after the scans, so a partition hears of a look only once it has all that the look found."""
    review = Review(state, witness, state.settings)
    decision = witnesses.ask_or_report(state, review, witness)
    if witness.state == "silent" and reaping.is_left_over(review):
        witness.state = "forgotten"
        state.table.delete(witness)
        state.scan(ScanKind.OMIT, seen_on(witness.node))
    report = WitnessReport(
        node=witness.node,
        state=witness.state,
        system=witness.system,
        obeys=witness.obeys,
        looked=witness.looked,
    )
    told = witness.state, witness.system, witness.obeys
    if told != witness.told:
        witness.told, witness.wanted_by = told, ()
        state.broadcast(report)
    elif witness.looked:
        for partition in witness.wanted_by:
            state.forward("events", partition, report)
        witness.wanted_by = ()
    witness.looked = False
    if witness.state != "forgotten":
        update_commands(review, [decision] if decision else [])


def _on_word(state: ClusterContext, event: WitnessHeartbeat | WitnessStatus | WitnessInventory) -> None:
    state.only_row(Coverage())
    witness = state.table.named(Witness, event.node) or state.table.add(Witness(event.node))
    if state.event_time < witness.listed_at:
        state.count_stale(event.type)
        return
    witness.key_id = event.signed_with.key if event.signed_with else None
    witness.heard_at = max(witness.heard_at, state.event_time)
    state.table.save(witness)
    if witness.state == "silent":
        witness.state = "unlisted"
    if isinstance(event, WitnessInventory):
        _on_inventory(state, witness, event)
    elif isinstance(event, WitnessStatus):
        _take(state, witness, event, event.state == "running")
    node = state.find_node(witness.node)
    if node is not None and node.state == "gone" and state.table.first(seen_on(node.node)) is not None:
        check_fence(state, node, "has a witness that sees work")
    # Otherwise the timer stays as it is, and finds when it fires that it came early.
    if witness.wanted_by or witness.told != (witness.state, witness.system, witness.obeys):
        witness.looked = witness.state == "watching" and not isinstance(event, WitnessStatus)
        state.enqueue_review(witness)


def _on_inventory(state: ClusterContext, witness: Witness, event: WitnessInventory) -> None:
    witness.listed_at, witness.error = state.event_time, event.error
    if event.partial:
        witness.state = "blind"
        return
    witness.state, witness.system, witness.obeys = "watching", event.system, event.obeys
    witness.inventories += 1
    state.scan(ScanKind.OMIT, seen_on(witness.node))
    for entry in event.tasks:
        _take(state, witness, entry, True)


def _take(state: ClusterContext, witness: Witness, entry: SeenTask, alive: bool) -> None:
    of_job = "" if witness.system else entry.job or ""
    row = state.table.get(Seen, seen_on(witness.node) + name(entry.task) + name(of_job))
    if not (alive and entry.copies):
        if row is not None:
            _drop(state, row)
        return
    seen = stored(footprints.SeenTask, entry)
    if row is None:
        row = state.table.add(Seen(witness.node, seen, of_job))
    else:
        # A witness that starts again may no longer be able to learn these.
        known = row.seen
        seen = structs.replace(
            seen, job=seen.job or known.job, namespace=seen.namespace or known.namespace, name=seen.name or known.name
        )  # fmt: skip
    row.listed_in = witness.inventories
    state.table.save(row)
    if row.passed_as is None or _differs(row.seen, seen):
        row.seen = seen
        _pass_on(state, row, changed=True)


def _differs(known: footprints.SeenTask, seen: footprints.SeenTask) -> bool:
    if len(known.copies) != len(seen.copies):
        return True
    copies = []
    for old, new in zip(known.copies, seen.copies, strict=True):
        amounts = ((old.memory or 0, new.memory or 0), (old.cpus or 0, new.cpus or 0))
        is_close = all(max(pair) <= min(pair) * _STEP for pair in amounts)
        copies.append(structs.replace(new, memory=old.memory, cpus=old.cpus) if is_close else new)
    return structs.replace(seen, copies=tuple(copies)) != known


def _pass_on(state: ClusterContext, row: Seen, changed: bool) -> None:
    names = _names_of(state, row.seen)
    if names == row.passed_as and not changed:
        return
    if names != row.passed_as:
        _tell(state, row, None)
    row.passed_as = names
    state.table.save(row)
    _tell(state, row, SeenTask.model_validate(row.seen, from_attributes=True))


def _drop(state: ClusterContext, row: Seen) -> None:
    _tell(state, row, None)
    state.table.delete(row)


def _tell(state: ClusterContext, row: Seen, seen: SeenTask | None) -> None:
    if row.passed_as is not None:
        job, task = row.passed_as
        witness = state.table.named(Witness, row.node)
        key_id = witness.key_id if witness else None
        event = Sighted(job=job, task=task, node=row.node, seen_as=row.seen.task, seen=seen, key_id=key_id)
        state.forward("events", state.layout.partition_of(job), event)


def _names_of(state: ClusterContext, seen: footprints.SeenTask) -> tuple[str, str]:
    """A record's word on its job outranks the node's, which may come from an environment."""
    if (known := state.table.get(Owners, Owners.TAG + name(seen.task))) is not None:
        return known.owners[-1].job, known.owners[-1].task
    if seen.job is not None:
        return seen.job, seen.task
    job = f"{seen.namespace}/{UNKNOWN_JOB}" if seen.namespace else UNKNOWN_JOB
    task = f"{seen.name}/{seen.task}" if seen.name else seen.task
    return job[-MAX_NAME_LENGTH:], task[-MAX_NAME_LENGTH:]


def _on_known_as(state: ClusterContext, event: KnownAs) -> None:
    row, record = state.only_row(Owners(event.seen_as)), (event.job, event.task, event.attempt)
    owners = [each for each in row.owners if (each.job, each.task, each.attempt) != record]
    if event.live is not None:
        owners.append(Owner(*record, event.live))
    # Of those that are over, only the latest could still be chosen.
    over, live = ([each for each in owners if each.live == is_live] for is_live in (False, True))
    row.owners = (*over[-1:], *live[-_MOST_OWNERS:])
    if row.owners:
        state.table.save(row)
    else:
        state.table.delete(row)
    state.scan(ScanKind.REFRESH, keys.SEEN_AS + name(event.seen_as))


def _on_untraced(state: ClusterContext, event: Untraced, partition: int) -> None:
    coverage = state.only_row(Coverage())
    before = bool(coverage.untraced_in)
    coverage.untraced_in = (
        *(each for each in coverage.untraced_in if each != partition),
        *[partition] * event.some,
    )
    state.table.save(coverage)
    if before != bool(coverage.untraced_in):
        _announce_coverage(state, coverage)


def _announce_coverage(state: ClusterContext, coverage: Coverage) -> None:
    state.table.save(coverage)
    scope = coverage.scope and Scope.model_validate(coverage.scope, from_attributes=True)
    state.broadcast(Covered(scope=scope, untraced=bool(coverage.untraced_in)))
