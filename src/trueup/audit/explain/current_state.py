"""How a target stands at the end of the log, in words: what is held or awaited, and why a live task is not killed."""

from collections.abc import Callable, Iterator
from functools import cache

from trueup.audit.explain import witnessing, wording
from trueup.audit.explain.story import Target
from trueup.audit.scope import stamp
from trueup.core import Stage, Store
from trueup.core.inspect import (
    CommandView,
    JobView,
    NodeView,
    Outlook,
    Selection,
    ShardSummary,
    SightingView,
    SlotView,
    SyncWait,
    TaskView,
    WitnessView,
    outlooks,
)
from trueup.messages import Command
from trueup.messages.reasons import FINDINGS
from trueup.messages.times import format_duration, to_millis

_MOST_LINES = 30
_MOST_ATTEMPTS = 3
_SYNC_IS_LATE = 60_000

Cluster = Callable[[], tuple[Stage, Store]]
"""The cluster stage at the end of the log. That may take a replay, so it is asked only if it matters."""


def describe(target: Target, stage: Stage, store: Store, cluster: Cluster) -> list[str]:
    shard, in_full = ShardSummary.following(stage), target.task is not None
    node = cache(lambda name: next(outlooks(*cluster(), Selection(node=name)), None))
    lines: list[str] = []
    more, attempts, awaits_sync = 0, 0, False
    for outlook in outlooks(stage, store, target.selection):
        if in_full and isinstance(outlook.view, TaskView) and (attempts := attempts + 1) > _MOST_ATTEMPTS:
            continue
        awaits_sync |= bool(outlook.syncs)
        for line in _lines(outlook, shard, node, in_full):
            if len(lines) < _MOST_LINES:
                lines.append(line)
            else:
                more += 1
    if more:
        lines.append(f"And {more:,} more such lines: ask about a task by its name.")
    if shard.health.catching_up:
        lines.append(f"Every command of this shard is {wording.held_by('catching_up')}.")
    syncs_have_stopped = awaits_sync and shard.time - (shard.synced_at or 0) > _SYNC_IS_LATE
    if contested := shard.health.contested or (syncs_have_stopped and cluster()[0].health().contested):
        lines.append(f"It is not clear which epoch is the scheduler's: {contested}. See `trueup status`.")
    if target.job is None and not lines:
        return [f"trueup has not heard from {target.node}, or has forgotten it."]
    return lines or ["Nothing is open, held or awaited."]


def _lines(
    outlook: Outlook, shard: ShardSummary, node: Callable[[str], Outlook | None], in_full: bool
) -> Iterator[str]:
    view, who = outlook.view, wording.name_of(outlook.view)
    waits = [_command(command, outlook, shard) for command in view.commands]
    waits += [_sync(wait, outlook, shard) for wait in outlook.syncs]
    waits += [f"The next step for {who} is {wording.held_by(hold)}." for hold in view.holds]
    if coming := _next_command(outlook, lambda each: all(each.action != one.action for one in view.commands)):
        when = stamp(to_millis(coming.time))
        waits.append(f"If nothing changes, a {coming.action} for {who} ({coming.reason}) follows at {when}.")
    if isinstance(view, JobView):
        count = "" if view.count is None else f", and {view.active} of its count of {view.count}"
        status = "stopped" if view.stopped else "defined" if view.declared else "not defined"
        yield f"The job is {status}. Attempts known: {view.attempts}{count}."
        if view.unreadable:
            yield "Its latest definition is unreadable, so no command rests on it until a good one comes."
        if view.set_aside:
            yield f"It is set aside: {FINDINGS['set_aside']}."
    elif isinstance(view, NodeView):
        yield f"{who} has been {wording.node_state(view.state)} since {stamp(shard.broker_time(view.since))}."
        if view.heard_at:
            yield f"It was last heard at {stamp(shard.broker_time(view.heard_at))}."
        if view.state == "unknown":
            yield f"{_silence(outlook)}."
    elif isinstance(view, WitnessView):
        known = witnessing.known_of_witness(view)
        yield f"T{known[1:]}. It last spoke at {stamp(shard.broker_time(view.heard_at))}."
    elif isinstance(view, SightingView):
        if in_full or view.fault:
            yield from _sighting(view)
    elif isinstance(view, SlotView) and view.gave_up:
        yield f"{who} stays empty: it has failed `max_attempts` times."
    elif isinstance(view, SlotView) and view.failures_in_a_row:
        yield f"{who} is vacant, and backs off after each failure. Failures in a row: {view.failures_in_a_row}."
    elif isinstance(view, TaskView):
        if outlook.node_is_silent and view.node and view.found in ("alive", "unseen"):
            waits.append(f"Its node {view.node} is silent. {_silence(node(view.node))}.")
        if in_full or waits or (view.is_alive and view.verdict != "agreed"):
            yield f"{wording.known_of(view)}."
            if view.witnessed == "absent":
                yield f"No witness sees {who}. It is a ghost if a look and a sync after `grace` leave that so."
            elif view.found in ("alive", "unseen") and not _is_being_killed(view):
                yield f"{who} is not being killed: {_why_not_killed(view, outlook)}."
    yield from waits


def _is_being_killed(task: TaskView) -> bool:
    return task.witnessed == "condemned" or any(each.action == "kill" for each in task.commands)


def _sighting(view: SightingView) -> Iterator[str]:
    held = witnessing.held(view.resources)
    yield f"T{witnessing.known_of_sighting(view)[1:]}." + (f" It holds {held}." if held else "")
    if not view.fault or view.commands:
        return
    if view.reason is None:
        yield "No copy is killed without proof of which the scheduler owns."
    elif view.drift_since is None:
        yield "It is killed if a look and a sync find it so after `grace` and the scheduler's `patience`."
    else:
        setting = "unknown" if view.reason == "unknown_task" else "superseded"
        yield f"It is not being killed: `{setting}` is report for this job."


def _command(command: CommandView, outlook: Outlook, shard: ShardSummary) -> str:
    what = f"The {command.action} for {wording.name_of(outlook.view)} ({command.reason})"
    if command.held_by is not None:
        return f"{what} is {wording.held_by(command.held_by)}."
    coming = _next_command(outlook, lambda each: each.action == command.action)
    when = coming and stamp(to_millis(coming.time))
    if not command.tries:
        until = f"until {when}" if coming else "for now"
        return f"{what} waits {until} (patience), in case the scheduler puts it right itself."
    last_try = stamp(shard.broker_time(command.last_try))
    sent = f"{what} was last sent at {last_try}, as try {command.tries} of {command.id}"
    how = (
        "It was refused or ran out of tries"
        if command.state == "stuck"
        else "trueup waits to hear that it worked"
    )
    if coming is None:
        return f"{sent}. {how}."
    return f"{sent}. {how}, and {'tries again' if coming.id == command.id else 'starts over'} at {when}."


def _sync(wait: SyncWait, outlook: Outlook, shard: ShardSummary) -> str:
    who, synced_at = wording.name_of(outlook.view), shard.synced_at
    last = "there has been none yet" if synced_at is None else f"the last came at {stamp(synced_at)}"
    sync = f"a sync from {stamp(shard.broker_time(wait.earliest))} on; {last}"
    doubt = next((each for each in outlook.view.doubts if each.name == wait.condition), None)
    if doubt is None:
        return f"The next step for {who} waits for {sync}."
    since = stamp(shard.broker_time(doubt.since))
    return f"Since {since} there is a doubt about {who}: {wording.doubt_of(doubt.name)}. trueup waits for {sync}."


def _why_not_killed(task: TaskView, outlook: Outlook) -> str:
    if outlook.job is not None and outlook.job.set_aside:
        return f"its job is set aside ({FINDINGS['set_aside']})"
    if task.unreadable:
        return "its last record could mean anything, so it is left alone until a good one comes"
    if task.reused:
        return "its name was used again without a higher `attempt`, so trueup cannot tell the two apart"
    if any(command.action == "adopt" for command in task.commands):
        return "its job is short of its count, so it is to be adopted"
    if any(wait.action == "kill" for wait in outlook.syncs):
        return "no sync has confirmed that it should be"
    if kill := _next_command(outlook, lambda each: each.action == "kill"):
        settings = ", ".join(wording.about(kill.reason).settings)
        return f"it has until {stamp(to_millis(kill.time))}" + (f" ({settings})" if settings else "")
    if task.found != "alive":
        return "nothing says that it is alive"
    if task.verdict in ("agreed", "duplicate"):
        return "the scheduler wants it"
    if task.verdict == "unknown":
        return f"`unknown` is {outlook.settings.unknown} for this job"
    return "no rule calls for that under this job's settings"


def _silence(node: Outlook | None) -> str:
    if node is not None and node.view.holds:
        return f"Its loss is {wording.held_by(node.view.holds[0])}"
    lasted = f" ({format_duration(node.settings.lost_after)})" if node else ""
    return f"Silence proves nothing until it has lasted lost_after{lasted}"


def _next_command(outlook: Outlook, matches: Callable[[Command], bool]) -> Command | None:
    return next(filter(matches, outlook.timers), None)
