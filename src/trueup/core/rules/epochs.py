"""When it is not clear which epoch is the scheduler's."""

from typing import Final

from trueup.core.engine.cluster_context import ClusterContext
from trueup.core.settings import MINUTE

_GRACES_UNTIL_SILENT: Final = 4


def contest(state: ClusterContext) -> str | None:
    """While a lower epoch still sends syncs, either sender may be the real scheduler."""
    rival, highest = state.counters.rival, state.counters.sync
    quiet = max(_GRACES_UNTIL_SILENT * state.settings.grace, MINUTE)
    if (
        rival is None
        or highest is None
        or state.log_time >= max(rival[1] + quiet, state.progress.after_gap(quiet))
    ):
        return None
    return f"epochs {rival[0]} and {highest.epoch} both send syncs"
