"""Every hold that is in force, whether or not it withholds anything now, with what would lift it."""

import shlex
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from trueup.core.settings import cluster_settings
from trueup.core.state.shard import Controls, PauseRule
from trueup.messages.reasons import Hold
from trueup.messages.text import clipped
from trueup.operate.controls import pause_of
from trueup.operate.policies import layers_of
from trueup.operate.view import View

_SETTINGS: dict[str, Hold] = {"shadow": "shadow", "shadow_reasons": "shadow", "protect": "protect"}


class Holding(NamedTuple):
    by: Hold
    scope: str
    why: str
    withheld: int
    """Commands, or the tasks or nodes that have none yet."""
    lift: str
    run: str | None = None
    """A command line that would lift it."""
    since: int | None = None


def list_holds(view: View, latest: Controls | None = None) -> list[Holding]:
    """With `latest`, also the pauses that are in the log and not yet taken."""
    return [*_pauses(view, latest or view.controls), *_brakes(view), *_policy_holds(view)]


def pause_words(rule: PauseRule) -> str:
    who = f" by {clipped(rule.by)}" if rule.by else ""
    return f"{'paused' if rule.paused else 'resumed'}{who}" + (f": {clipped(rule.why)}" if rule.why else "")


def _pauses(view: View, latest: Controls) -> Iterator[Holding]:
    withheld = Counter[PauseRule | None]()
    for (by, job), count in view.held.items():
        if by == "pause":
            withheld[pause_of(view.controls.pauses, job)] += count
    # A partition that is behind may still obey a pause that has been lifted.
    everywhere = [latest, *(state.controls for state in view.shards.values())]
    for rule in dict.fromkeys(rule for each in everywhere for rule in each.pauses if rule.paused):
        why, stamp = pause_words(rule), view.census.pauses.get(rule.jobs)
        having = [str(shard) for shard, state in view.shards.items() if rule in state.controls.pauses]
        lacking = [str(shard) for shard in view.shards if str(shard) not in having]
        scope = _jobs(rule.jobs)
        if rule not in latest.pauses:
            yield Holding("pause", scope, why, withheld[rule], f"{' '.join(having)} catching up with the log")
            continue
        if later := [each.jobs for each in latest.pauses[latest.pauses.index(rule) :] if not each.paused]:
            scope += f", except {', '.join(later)}"
        why += f" (not yet taken by {' '.join(lacking)})" if lacking else ""
        run = "trueup resume" + ("" if rule.jobs == "*" else f" {_argument(rule.jobs)}")
        since = stamp.time if stamp and rule in view.controls.pauses else None
        yield Holding("pause", scope, why, withheld[rule], "a resume", run, since)


def _brakes(view: View) -> Iterator[Holding]:
    settings, census, held = cluster_settings(view.controls.policy), view.census, Counter[Hold]()
    for (by, _), count in view.held.items():
        held[by] += count
    if totals := next((each.totals for each in view.shards.values() if each.totals.mass_unknown), None):
        why = (
            f"{totals.cluster_unknown:,} of {totals.cluster_live:,} live tasks are unknown, so none is killed"
        )
        lift = "the scheduler sending its records, and a sync; or, if they are all to die, a higher limit"
        run = f"trueup policy --set mass_unknown={totals.cluster_unknown}"
        yield Holding("mass_unknown", "unknown tasks", why, held["mass_unknown"], lift, run)
    if census.mass_silence:
        why = f"{census.unknown_nodes:,} of {census.nodes_in_service:,} nodes are silent, so none goes down"
        lift = "their heartbeats; or fencing the nodes that are really off"
        yield Holding("mass_silence", "silent nodes", why, census.unknown_nodes, lift)
    if held["no_sync"]:
        why = "no sync has come to confirm these doubts"
        yield Holding("no_sync", "doubts", why, held["no_sync"], "a sync from the scheduler")
    if held["kill_budget"]:
        why = f"the {settings.max_kills_per_minute:,} kills a minute are spent"
        lift = "their turn" if settings.max_kills_per_minute else "nothing but a change"
        yield Holding(
            "kill_budget", "kills", why, held["kill_budget"], f"{lift}, or a higher max_kills_per_minute"
        )
    for node, count in sorted((node or "", n) for (by, node), n in view.held.items() if by == "not_fenced"):
        why = "it is down but not proved off, and its at_most_one tasks may still run"
        lift = "the node coming back; or, once you know that it is off, a fence"
        yield Holding("not_fenced", f"node {node}", why, count, lift, f"trueup fence {_argument(node)}")


def _policy_holds(view: View) -> Iterator[Holding]:
    policy, withheld = view.controls.policy, Counter[tuple[str, str | None]]()
    for (by, job), count in view.held.items():
        for name in (name for name, hold in _SETTINGS.items() if hold == by):
            if source := "cluster" if name == "shadow" and policy.get(name) else _set_by(view, job, name):
                withheld[name, f"job {job}" if source == "job" else source] += count
                break
    for name, by in _SETTINGS.items():
        # Each is a source, its scope, what it sets, and the glob under which that is changed.
        layers = [("cluster", "all jobs", policy, "")]
        layers += [(f"jobs {g}", _jobs(g), its, g) for g, its in sorted(policy.get("jobs", {}).items())]
        own = {job: row.policy for job, row in view.jobs.items() if row.policy and row.policy.get(name)}
        deciding = [job for job in sorted(own) if _set_by(view, job, name) == "job"]
        layers += [(f"job {job}", f"job {job}", own[job], _literal(job)) for job in deciding]
        for source, scope, table, glob in layers:
            if value := table.get(name):
                where = "its own policy" if source.startswith("job ") else "the policy"
                what = f"{name} to {', '.join(value)}" if name == "shadow_reasons" else name
                off = "none" if name == "shadow_reasons" else "false"
                run = f"trueup policy --set {name}={off}" + (f" {_argument(glob)}" if glob else "")
                yield Holding(by, scope, f"{where} sets {what}", withheld[name, source], "a policy", run)


def _set_by(view: View, job: str | None, name: str) -> str | None:
    """The source that decides this setting for a job, if it switches it on."""
    own = view.jobs[job].policy if job in view.jobs else None
    for source, table in reversed(layers_of(view.controls.policy, job, own)):
        if name in table:
            return source if table[name] else None
    return None


def _jobs(glob: str) -> str:
    return "all jobs" if glob == "*" else f"jobs {glob}"


def _literal(job: str) -> str:
    """A glob that matches only this name."""
    return "".join(f"[{c}]" if c in "*?[" else c for c in job)


def _argument(text: str) -> str:
    return ("-- " if text.startswith("-") else "") + shlex.quote(text)
