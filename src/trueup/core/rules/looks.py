"""When a witness's word is recent enough to rest on."""

from trueup.core.engine.job_context import JobContext
from trueup.core.engine.review import Review
from trueup.core.state.witnesses import Watch
from trueup.messages.sightings import LookWanted


def has_looked(state: JobContext, review: Review, watch: Watch, time: int) -> bool:
    """Whether the witness has looked at `time` or later. A partition hears of a heartbeat only if it asks."""
    if watch.looked_at >= time:
        return True
    if review.reached(time) and not watch.asked:
        watch.asked = True
        state.table.save(watch)
        state.forward("cluster", 0, LookWanted(node=watch.node))
    return False
