"""Moving jobs from one level to another."""

from typing import NamedTuple

from trueup.core.inspect import CONTROLS_KEY, ControlsView, read_controls
from trueup.messages import Enforce, Policy
from trueup.messages.controls import Control, LevelRule, level_of, rank
from trueup.operate.delivery import Change


class LevelPlan(NamedTuple):
    events: list[Control]
    replaced: list[LevelRule]
    """The levels that the jobs may have had until now."""
    ends_shadow: bool
    """The level takes the place of the policy's `shadow`."""
    may_raise: bool

    def change(self, event: Enforce) -> Change:
        def shows_in(controls: ControlsView) -> bool:
            lifted = not (self.ends_shadow and controls.policy.get("shadow"))
            return lifted and LevelRule.of(event) in controls.levels

        *before, last = self.events
        return Change(last, (CONTROLS_KEY,), read_controls, shows_in, before, restrains=not self.may_raise)


def plan_level(controls: ControlsView, event: Enforce) -> LevelPlan:
    if controls.policy.get("shadow") and event.level != "shadow":
        # The levels come first, so that nothing is let out in between.
        others = [] if event.jobs == "*" else [event.model_copy(update={"jobs": "*", "level": "shadow"})]
        kept = {name: value for name, value in controls.policy.items() if name != "shadow"}
        events: list[Control] = [*others, event, Policy(**kept, by=event.by, why=event.why)]
        return LevelPlan(events, [LevelRule("*", "shadow")], ends_shadow=True, may_raise=True)
    replaced = _overlapping(controls, event.jobs)
    return LevelPlan([event], replaced, False, any(rank(rule.level) < rank(event.level) for rule in replaced))


def _overlapping(controls: ControlsView, jobs: str) -> list[LevelRule]:
    """Two different globs may share a job, so each counts unless a later rule has covered all of `jobs`."""
    if not set(jobs) & set("*?["):
        return [level_of(controls.levels, jobs)]
    rules = [level_of(controls.levels, None), *(rule for rule in controls.levels if rule.jobs != "*")]
    same = [number for number, rule in enumerate(rules) if rule.jobs in ("*", jobs)]
    return rules[same[-1] :]
