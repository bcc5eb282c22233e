"""Which version of the rules runs, and where a switch to the newest stands."""

from typing import Literal, NamedTuple

from trueup.messages.versions import NEWEST_RULES
from trueup.operate.state import State
from trueup.operate.workers import Worker


class Switch(NamedTuple):
    version: int
    """The oldest that any shard still follows."""
    newest: int
    state: Literal["done", "under_way", "held", "waiting"]
    why: str | None


def switch_of(state: State, workers: list[Worker] | None) -> Switch:
    versions = {str(shard): summary.health.rules for shard, summary in state.summaries.items()}
    oldest = min(versions.values())
    if oldest == NEWEST_RULES:
        return Switch(oldest, NEWEST_RULES, "done", None)
    if any(changelog.head and changelog.head.signature for changelog in state.shards.values()):
        behind = " ".join(shard for shard, version in versions.items() if version == oldest)
        return Switch(
            oldest, NEWEST_RULES, "under_way", f"it cannot be undone, and has yet to reach {behind}"
        )
    known = [(worker.name, worker.rules) for worker in workers or () if worker.rules]
    if old := [name for name, rules in known if rules.supported < NEWEST_RULES]:
        return Switch(oldest, NEWEST_RULES, "waiting", f"these workers must be upgraded: {' '.join(old)}")
    if held := [name for name, rules in known if rules.allowed < NEWEST_RULES]:
        return Switch(oldest, NEWEST_RULES, "held", f"these workers run with --rules: {' '.join(held)}")
    return Switch(oldest, NEWEST_RULES, "waiting", "it comes once workers run that all support it")
