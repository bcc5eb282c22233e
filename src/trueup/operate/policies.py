"""Changing some settings while keeping the rest."""

import copy
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import orjson

from trueup.core.inspect import CONTROLS_KEY, ControlsView, read_controls
from trueup.errors import TrueupError
from trueup.files.policy import policy_from
from trueup.messages import JobSettings, Policy
from trueup.messages.settings import SETTINGS, ClusterSettings, nearest_name
from trueup.messages.text import clipped
from trueup.messages.times import format_duration, parse_duration
from trueup.operate.delivery import Change

_REASON_LISTS = ("shadow_reasons", "approve_reasons")

Written = dict[str, Any]
"""A policy as it is stored: only what is set, with durations in seconds."""


class Difference(NamedTuple):
    name: str
    jobs: str | None
    old: Any
    new: Any
    """None where it is not set."""


def default_of(name: str) -> Any:
    return ControlsView({}).setting(name).value


def edited(policy: Written, glob: str | None, assignments: Iterable[str], unset: Iterable[str]) -> Written:
    """The policy with each `NAME=VALUE` set and each name unset, for the cluster or under a glob."""
    policy = copy.deepcopy(policy)
    table = policy if glob is None else policy.setdefault("jobs", {}).setdefault(glob, {})
    for name in unset:
        table.pop(_setting_name(name, glob), None)
    for assignment in assignments:
        given, equals, text = assignment.partition("=")
        if not equals:
            raise TrueupError(f"--set takes NAME=VALUE, not {clipped(assignment, 60)!r}")
        name = _setting_name(given, glob)
        table[name] = _parsed(name, text.strip())
    if glob is not None and not table:
        del policy["jobs"][glob]
    if not policy.get("jobs"):
        policy.pop("jobs", None)
    try:
        return policy_from(policy).written()
    except ValueError as error:
        raise TrueupError(str(error)) from None


def differences(old: Written, new: Written) -> list[Difference]:
    before, after = dict(_flat(old)), dict(_flat(new))
    return [
        Difference(name, glob or None, before.get((glob, name)), after.get((glob, name)))
        for glob, name in sorted(before | after)
        if before.get((glob, name)) != after.get((glob, name))
    ]


def drop_too_new(policy: Written, rules: int) -> list[str]:
    """Removes the settings that this version of the rules ignores, and returns their names."""
    too_new = [(glob, name) for (glob, name), _ in _flat(policy) if SETTINGS[name].since > rules]
    for glob, name in too_new:
        del (policy["jobs"][glob] if glob else policy)[name]
        if glob and not policy["jobs"][glob]:
            del policy["jobs"][glob]
    if too_new and policy.get("jobs") == {}:
        del policy["jobs"]
    return sorted({name for _, name in too_new})


def only_restrains(difference: Difference) -> bool:
    """Whether it can let no command out. A glob's list replaces one that the job may have had, so it can."""
    name, jobs, old, new = difference
    if name in _REASON_LISTS:
        return jobs is None and set(old or ()) <= set(new or ())
    return name in ("shadow", "protect") and new is True


def replacing(policy: Written, by: str | None = None, why: str | None = None) -> Change:
    return Change(
        Policy(**policy, by=by, why=why), (CONTROLS_KEY,), read_controls, lambda now: now.policy == policy
    )


def shown(name: str, value: Any) -> str:
    """As `--set` would take it."""
    if name in SETTINGS and SETTINGS[name].is_duration:
        rounded = format_duration(round(value * 1000))
        return rounded if parse_duration(rounded) == value else f"{value:.3f}".rstrip("0").rstrip(".") + "s"
    if isinstance(value, list):
        return ",".join(value) or "none"
    return "none" if value is None else str(value).lower()


def _flat(policy: Written) -> Iterator[tuple[tuple[str, str], Any]]:
    for glob, table in [("", policy), *policy.get("jobs", {}).items()]:
        yield from (((glob, name), value) for name, value in table.items() if name != "jobs")


def _setting_name(given: str, glob: str | None) -> str:
    name = given.strip().lower().replace("-", "_")
    if name not in ClusterSettings.model_fields:
        nearest = nearest_name(name, ClusterSettings.model_fields, cutoff=0)
        raise TrueupError(f"there is no setting {clipped(given, 60)!r}; the nearest is {nearest}")
    if glob is not None and name not in JobSettings.model_fields:
        raise TrueupError(f"{name} can be set only for the cluster, not for a job")
    return name


def _parsed(name: str, text: str) -> Any:
    if name in _REASON_LISTS and not text.startswith("["):
        return [] if text.lower() == "none" else [each for each in text.split(",") if each.strip()]
    try:
        value = orjson.loads(text)
    except orjson.JSONDecodeError:
        value = text
    if value is None or value == "":
        # Taken as absent, an empty shell variable would switch shadow or protect off.
        raise TrueupError(f"{name} is given no value; to return it to its default, use --unset {name}")
    return value
