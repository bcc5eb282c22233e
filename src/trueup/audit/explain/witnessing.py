"""What witnesses say and see, in words."""

from trueup.core.inspect import Resources, SightingView, WitnessView
from trueup.messages import WitnessHeartbeat, WitnessInventory, WitnessStatus
from trueup.messages.internal import AnyEvent
from trueup.messages.sightings import Covered, Sighted, WitnessReport
from trueup.messages.text import clipped

_STATES = {
    "watching": "is watching",
    "unlisted": "has yet to send an inventory, so its word does not count",
    "blind": "cannot see all of the node, so its word does not count",
    "silent": "is silent, so its word no longer counts",
    "forgotten": "is forgotten, having long been silent",
}
_MOST_COPIES = 5


def tell(event: AnyEvent) -> str | None:
    match event:
        case Sighted():
            who = f"The witness on {event.node}" + (
                f", signing with key {event.key_id}," if event.key_id else ""
            )
            if event.seen is None:
                return f"{who} no longer sees {event.task} under that name"
            ids = [clipped(copy.id, 24) for copy in event.seen.copies if not copy.helper]
            shown = ", ".join(ids[:_MOST_COPIES]) + ", …" * (len(ids) > _MOST_COPIES)
            return f"{who} sees {event.task} " + (f"running as {shown}" if ids else "with only its helpers")
        case WitnessReport(looked=True):
            return f"The witness on {event.node} has looked again"
        case WitnessReport():
            return f"The witness on {event.node} {_STATES[event.state]}"
        case Covered():
            return "The scheduler's syncs say of which work its records are whole"
        case WitnessHeartbeat() | WitnessInventory() | WitnessStatus():
            return f"The witness on {event.node} sends its {event.type}"
    return None


def known_of_sighting(view: SightingView) -> str:
    seen = f"the witness on {view.node} sees {view.task}"
    if view.fault:
        return f"{seen}, but {view.fault}"
    return seen + (
        ", as the scheduler wants" if view.verdict == "agreed" else ", and no rule counts that as drift"
    )


def known_of_witness(view: WitnessView) -> str:
    cause = f" ({clipped(view.error)})" if view.state == "blind" and view.error else ""
    only_looks = ", and only looks" if view.state == "watching" and not view.obeys else ""
    return f"the witness on {view.node} {_STATES.get(view.state, view.state)}{cause}{only_looks}"


def held(resources: Resources) -> str:
    """Empty if nothing was measured."""
    amounts = [
        resources.cpus and f"{resources.cpus:g} CPU{'s' * (resources.cpus != 1)}",
        resources.memory and f"{resources.memory / 2**20:,.0f} MiB",
        *resources.gpus,
    ]
    return ", ".join(str(each) for each in amounts if each)
