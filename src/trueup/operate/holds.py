"""Every hold that is in force, whether or not it withholds anything now, with what would lift it."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from itertools import chain
from typing import NamedTuple, cast

from trueup.audit.scope import stamp
from trueup.core.inspect import CommandView, ControlsView, PauseRule, View
from trueup.log.shards import Shard
from trueup.messages.controls import level_of
from trueup.messages.reasons import HOLDS, LEVELS
from trueup.messages.text import clipped
from trueup.messages.versions import rules_of
from trueup.operate.state import State

_SET_BY = {
    "shadow": "shadow",
    "shadow_reasons": "shadow",
    "protect": "protect",
    "approve_reasons": "approval",
}
"""The settings that hold commands, and the hold that each gives."""

_Shares = defaultdict[object, Counter[str | None]]
"""What each rule or setting withholds, by job."""


class HoldInForce(NamedTuple):
    by: str
    scope: str
    why: str
    withheld: int
    """Commands, or the tasks or nodes that have none yet."""
    lift: str
    run: str | None = None
    """A command line that would lift it."""
    since: int | None = None
    begins: int | None = None
    """For a scheduled pause, which may not be in force yet."""
    ends: int | None = None
    covers: Collection[str | None] | None = None
    """The jobs, or the node, whose withheld commands are this one's. None if all under such a hold are."""


def list_holds(state: State, latest: ControlsView | None = None) -> list[HoldInForce]:
    """With `latest`, also the pauses that are in the log and not yet applied."""
    withheld = Counter[str]()
    for (by, _), count in state.held.items():
        withheld[by] += count
    holds = [
        *_pauses(state, latest or state.cluster.controls),
        *_levels(state, latest or state.cluster.controls),
        *_guards(state, withheld),
        *_policy_holds(state),
    ]
    # Any other hold is told in the words of the table, one that this release does not know too.
    for by in sorted(withheld.keys() - {hold.by for hold in holds}):
        why, _, lift = (
            cast(dict[str, str], HOLDS).get(by, "this trueup does not know that hold").partition("; ")
        )
        jobs = sorted(job for hold, job in state.held if hold == by and job)
        scope = f"jobs {clipped(', '.join(jobs))}" if jobs else "nodes"
        holds.append(
            HoldInForce(by, scope, why, withheld[by], f"this: {lift}" if lift else "what its findings say")
        )
    return holds


def withheld_by(state: State, hold: HoldInForce) -> Iterator[tuple[View, CommandView | None]]:
    """What its `withheld` counts."""
    if hold.by == "mass_silence":
        yield from ((node, None) for node in state.nodes.values() if node.state == "unknown")
        return
    waiting = ((view, None) for view in state.views() if hold.by in view.holds)
    for view, command in chain(state.withheld(hold.by), waiting):
        if hold.covers is None or (view.node if hold.by == "not_fenced" else view.job) in hold.covers:
            yield view, command


def pause_words(rule: PauseRule) -> str:
    who = f" by {clipped(rule.by)}" if rule.by else ""
    return f"{'paused' if rule.paused else 'resumed'}{who}{pause_times(rule)}" + (
        f": {clipped(rule.why)}" if rule.why else ""
    )


def pause_times(rule: PauseRule) -> str:
    return "".join(f" {word} {stamp(at)}" for word, at in (("from", rule.begins), ("until", rule.ends)) if at)


def _argument(text: str) -> str:
    return ("-- " if text.startswith("-") else "") + shlex.quote(text)


def _pauses(state: State, latest: ControlsView) -> Iterator[HoldInForce]:
    cluster, withheld = state.cluster, _Shares(Counter)
    for (by, job), count in state.held.items():
        if by == "pause":
            withheld[cluster.pause_of(job)][job] += count
    # A partition that is behind may still obey a pause that has been lifted.
    pauses = {str(shard): summary.controls.pauses for shard, summary in state.summaries.items()}
    for rule in dict.fromkeys(
        rule for each in (latest.pauses, *pauses.values()) for rule in each if rule.paused
    ):
        if rule.has_ended(cluster.time) and not withheld[rule]:
            continue
        why, scope = pause_words(rule), _jobs(rule.jobs)
        having = [shard for shard, its in pauses.items() if rule in its]
        lacking = [shard for shard in pauses if shard not in having]
        if rule not in latest.pauses:
            lift = f"{' '.join(having)} catching up with the log"
            yield HoldInForce("pause", scope, why, withheld[rule].total(), lift, covers=withheld[rule])
            continue
        if later := [each.jobs for each in latest.pauses[latest.pauses.index(rule) :] if not each.paused]:
            scope += f", except {', '.join(later)}"
        why += f" (not yet taken by {' '.join(lacking)})" if lacking else ""
        is_coming = not rule.has_begun(cluster.time)
        run = "trueup resume" + " --scheduled" * is_coming + _jobs_argument(rule.jobs)
        sent = cluster.paused_at(rule.jobs) if rule in cluster.controls.pauses else None
        since, lift = (
            None if is_coming else rule.begins or sent,
            "its end, or a resume" if rule.ends else "a resume",
        )
        why += ", which has yet to begin" * is_coming
        yield HoldInForce(
            "pause",
            scope,
            why,
            withheld[rule].total(),
            lift,
            run,
            since,
            rule.begins,
            rule.ends,
            withheld[rule],
        )


def _levels(state: State, latest: ControlsView) -> Iterator[HoldInForce]:
    controls, withheld = state.cluster.controls, _Shares(Counter)
    for (by, job), count in state.held.items():
        if by == "level" or (
            by == "shadow" and not controls.setting("shadow", job, state.own_policy(job)).value
        ):
            withheld[level_of(controls.levels, job)][job] += count
    for number, rule in enumerate(latest.levels):
        if rule.level == "all":
            continue
        higher = list(LEVELS)[list(LEVELS).index(rule.level) + 1]
        later = ", ".join(each.jobs for each in latest.levels[number + 1 :])
        why = f"the level is {rule.level}" + (f", set by {clipped(rule.by)}" if rule.by else "")
        yield HoldInForce(
            "shadow" if rule.level == "shadow" else "level",
            _jobs(rule.jobs) + (f", except {later}" if later else ""),
            why + (f": {clipped(rule.why)}" if rule.why else ""),
            withheld[rule].total(),
            "a higher level",
            f"trueup enforce {higher}{_jobs_argument(rule.jobs)}",
            state.cluster.level_set_at(rule.jobs) if rule in controls.levels else None,
            covers=withheld[rule],
        )


def _jobs_argument(glob: str) -> str:
    return "" if glob == "*" else f" {_argument(glob)}"


def _guards(state: State, withheld: Counter[str]) -> Iterator[HoldInForce]:
    """The holds that trueup imposes by itself."""

    def shards_with(hold: str) -> list[Shard]:
        return [shard for shard, summary in state.summaries.items() if summary.holds.get(hold)]

    def hold(by: str, scope: str, why: str, lift: str, run: str | None = None) -> HoldInForce:
        return HoldInForce(by, scope, why, withheld[by], lift, run)

    if shards := shards_with("mass_unknown"):
        live, unknown = state.summaries[shards[0]].cluster_tasks
        why = f"{unknown:,} of {live:,} live tasks are unknown, so none is killed"
        lift = "the scheduler sending its records, and a sync; or, if they are all to die, your word"
        # Version 1 of the rules has no approvals.
        can_approve = rules_of(state.cluster.health.rules).approvals
        run = (
            "trueup approve --mass-unknown" if can_approve else f"trueup policy --set mass_unknown={unknown}"
        )
        yield hold("mass_unknown", "unknown tasks", why, lift, run)
    if shards_with("mass_silence"):
        nodes, silent = state.cluster.nodes
        why = f"{silent:,} of {nodes:,} nodes are silent, so none goes down"
        lift = "their heartbeats; or fencing the nodes that are really off"
        yield hold("mass_silence", "silent nodes", why, lift)._replace(withheld=silent)
    if state.nodes_unread:
        yield hold(
            "nodes_unread", "nodes with keys", HOLDS["nodes_unread"], "a worker reading the nodes topic"
        )
    if shards := shards_with("stale_epoch"):
        lift = (
            "stopping the second scheduler; or, if the higher epoch was a mistake, `trueup reset --epoch N`"
        )
        yield hold("stale_epoch", "kills on a doubt", state.summaries[shards[0]].health.contested or "", lift)
    if shards := shards_with("catching_up"):
        why = "a worker is behind, and sends nothing from a stale view"
        yield hold("catching_up", " ".join(map(str, shards)), why, "the worker reading what the log held")
    if withheld["no_sync"]:
        yield hold(
            "no_sync", "doubts", "no sync has come to confirm these doubts", "a sync from the scheduler"
        )
    if withheld["kill_budget"]:
        budget = state.cluster.settings().max_kills_per_minute
        lift = f"{'their turn' if budget else 'nothing but a change'}, or a higher max_kills_per_minute"
        yield hold("kill_budget", "kills", f"the {budget:,} kills a minute are spent", lift)
    for node, count in sorted((node or "", n) for (by, node), n in state.held.items() if by == "not_fenced"):
        why = "it is down but not proved off, and its at_most_one tasks may still run"
        lift = "the node coming back; or, once you know that it is off, a fence"
        yield HoldInForce(
            "not_fenced", f"node {node}", why, count, lift, f"trueup fence {_argument(node)}", covers=[node]
        )


def _policy_holds(state: State) -> Iterator[HoldInForce]:
    controls, withheld = state.cluster.controls, _Shares(Counter)

    def set_by(name: str, job: str | None) -> str | None:
        """The source that decides this setting for a job, if it switches it on."""
        value, source = controls.setting(name, job, state.own_policy(job))
        return (f"job {job}" if source == "job" else source) if value else None

    for (by, job), count in state.held.items():
        for name in (name for name, hold in _SET_BY.items() if hold == by):
            if source := set_by(name, job):
                withheld[name, source][job] += count
                break
    for name, by in _SET_BY.items():
        # Each is a source, its scope, what it sets, and the glob under which that is changed.
        layers = [("cluster", "all jobs", controls.policy, "")]
        layers += [
            (f"jobs {g}", _jobs(g), its, g) for g, its in sorted(controls.policy.get("jobs", {}).items())
        ]
        own = {job: each.policy for job, each in state.jobs.items() if each.policy and each.policy.get(name)}
        # The cluster's `shadow` hides a job's own, which would then still have to be lifted.
        deciding = [job for job in sorted(own) if set_by(name, job) in (f"job {job}", "cluster")]
        layers += [(f"job {job}", f"job {job}", own[job], _literal(job)) for job in deciding]
        for source, scope, table, glob in layers:
            if value := table.get(name):
                where = "its own policy" if source.startswith("job ") else "the policy"
                what = f"{name} to {', '.join(value)}" if isinstance(value, list) else name
                off = "none" if name == "shadow_reasons" else "false"
                run = f"trueup policy --set {name}={off}" + (f" {_argument(glob)}" if glob else "")
                lift, run = ("a person", "trueup approve") if by == "approval" else ("a policy", run)
                its = withheld[name, source]
                yield HoldInForce(by, scope, f"{where} sets {what}", its.total(), lift, run, covers=its)


def _jobs(glob: str) -> str:
    return "all jobs" if glob == "*" else f"jobs {glob}"


def _literal(job: str) -> str:
    """A glob that matches only this name."""
    return "".join(f"[{c}]" if c in "*?[" else c for c in job)
