"""Which settings are in force for the cluster and for a job."""

from fnmatch import fnmatchcase
from typing import Any, Final

from msgspec import structs

from trueup.messages.settings import SETTINGS
from trueup.messages.settings import Settings as Settings
from trueup.messages.times import parse_duration

SECOND: Final = 1000
MINUTE: Final = 60 * SECOND

DURATIONS: Final = frozenset(name for name, setting in SETTINGS.items() if setting.is_duration)


def cluster_settings(policy: dict[str, Any]) -> Settings:
    return _overlaid(_DEFAULTS, policy)


def job_settings(cluster: Settings, globs: dict[str, Any], job: str, own: dict[str, Any] | None) -> Settings:
    settings = cluster
    for glob, written in job_layers(globs, job, own):
        settings = _overlaid(settings, written)
        if glob is None and cluster.approve_reasons:
            # A scheduler may ask for more approvals, but may not waive the operator's.
            reasons = dict.fromkeys(cluster.approve_reasons + settings.approve_reasons)
            settings = structs.replace(settings, approve_reasons=tuple(reasons))
    return structs.replace(settings, shadow=True) if cluster.shadow and not settings.shadow else settings


def job_layers(
    globs: dict[str, Any], job: str, own: dict[str, Any] | None
) -> list[tuple[str | None, dict[str, Any]]]:
    """What overrides the cluster's settings, each outranking the last: its own policy, then ever longer globs."""
    matching = sorted((glob for glob in globs if fnmatchcase(job, glob)), key=lambda g: (len(g), g))
    return [(None, own or {}), *((glob, globs[glob]) for glob in matching)]


def affected_by(old: dict[str, Any], new: dict[str, Any]) -> set[str]:
    """What the settings that differ between two policies bear on."""
    return {SETTINGS[name].bears_on for name in changed_settings(old, new)}


def changed_settings(old: dict[str, Any], new: dict[str, Any]) -> set[str]:
    before, after = old.get("jobs", {}), new.get("jobs", {})
    tables = [(old, new), *((before.get(glob, {}), after.get(glob, {})) for glob in before | after)]
    return {
        name
        for one, other in tables
        for name in one | other
        if name in SETTINGS and one.get(name) != other.get(name)
    }


def doubled(first: int, times: int, most: int) -> int:
    return min(first << min(times, 64), most)


def _overlaid(settings: Settings, written: dict[str, Any]) -> Settings:
    changes = {name: _converted(name, value) for name, value in written.items() if name in SETTINGS}
    return structs.replace(settings, **changes)


def _converted(name: str, value: Any) -> Any:
    if name in DURATIONS:
        return round((parse_duration(value) if isinstance(value, str) else value) * SECOND)
    return tuple(value) if isinstance(value, list) else value


_DEFAULTS: Final = Settings(**{name: _converted(name, setting.default) for name, setting in SETTINGS.items()})
