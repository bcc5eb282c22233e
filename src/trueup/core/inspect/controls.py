"""Which pause and which settings apply to a job, by the functions that the rules use."""

from typing import Any, NamedTuple, cast

from msgspec import structs

from trueup.core.settings import DURATIONS, SECOND, Settings, cluster_settings, job_layers, job_settings
from trueup.core.state.codec import decode_row
from trueup.core.state.shard import Controls, PauseRule

CONTROLS_KEY = Controls.TAG

Written = dict[str, Any]
"""A policy as it is stored: only what is set, with durations in seconds."""


class Setting(NamedTuple):
    value: Any
    """As a policy would have it."""
    source: str
    """`default`, `cluster`, `job`, or `jobs` and a glob."""


class ControlsView(NamedTuple):
    """Where a method takes `own`, that is the job's own policy."""

    policy: Written
    pauses: tuple[PauseRule, ...] = ()

    def settings(self, job: str | None = None, own: Written | None = None) -> dict[str, Setting]:
        values = structs.asdict(self._in_force(job, own))
        return {name: self._traced(name, value, job, own) for name, value in values.items()}

    def setting(self, name: str, job: str | None = None, own: Written | None = None) -> Setting:
        return self._traced(name, getattr(self._in_force(job, own), name), job, own)

    def _in_force(self, job: str | None, own: Written | None) -> Settings:
        settings = cluster_settings(self.policy)
        return settings if job is None else job_settings(settings, self.policy.get("jobs", {}), job, own)

    def _traced(self, name: str, value: Any, job: str | None, own: Written | None) -> Setting:
        source = "cluster" if name in self.policy else "default"
        layers = [] if job is None else job_layers(self.policy.get("jobs", {}), job, own)
        setting = [glob for glob, layer in layers if name in layer]
        # The cluster's `shadow` is the one setting that a job cannot override.
        if setting and not (name == "shadow" and self.policy.get(name)):
            source = "job" if setting[-1] is None else f"jobs {setting[-1]}"
        if name in DURATIONS:
            return Setting(value / SECOND, source)
        return Setting(list(value) if isinstance(value, tuple) else value, source)


def read_controls(key: bytes, value: bytes) -> ControlsView:
    row = cast(Controls, decode_row(key, value))
    return ControlsView(row.policy, row.pauses)
