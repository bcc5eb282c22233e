"""The records of the nodes topic: some of one node's events, signed with its key."""

from typing import Annotated, Any

import orjson
from pydantic import BaseModel, Field, StringConstraints

from trueup.messages import Ack, Heartbeat, Inventory, Node, Status
from trueup.messages.fields import Natural
from trueup.messages.internal import AnyEvent
from trueup.messages.limits import MAX_RECORD_BYTES
from trueup.messages.text import clipped

KEY_HEADER = "trueup-key"
SIGNATURE_HEADER = "trueup-node-signature"

MAX_EVENTS = 1000
# The largest event, and what is wrapped around it or added to it.
MAX_BYTES = MAX_RECORD_BYTES + 4096

NODE_TYPES = ("heartbeat", "inventory", "status", "ack", "node")
NodesEvent = Heartbeat | Inventory | Status | Ack | Node


class Report(BaseModel):
    """A record's value. The signature covers all of it."""

    topic: str
    session: Annotated[str, StringConstraints(pattern=r"^[0-9A-Za-z]{1,32}$")]
    """New for each connection, so that programs can share a key."""
    sent: Natural
    """Unix milliseconds by the broker's clock. It rises with each record of a session."""
    events: list[dict[str, Any]] = Field(max_length=MAX_EVENTS, fail_fast=True)


def encode_report(topic: str, session: str, sent: int, events: list[bytes]) -> bytes:
    fragments = [orjson.Fragment(event) for event in events]
    return orjson.dumps({"topic": topic, "session": session, "sent": sent, "events": fragments})


def not_for_nodes(kind: object) -> str:
    return f"a node may not send {clipped(repr(kind), 40)}, only {', '.join(NODE_TYPES)}"


def own_word(event: AnyEvent, node: str) -> NodesEvent:
    """The event as that node may say it. Raises ValueError if it may not."""
    if not isinstance(event, NodesEvent):
        raise ValueError(not_for_nodes(event.type))
    if event.node not in (None, node):
        raise ValueError(
            f"the key is for {clipped(node)}, and the {event.type} is about {clipped(event.node)}"
        )
    if isinstance(event, Node) and (event.state != "down" or event.labels is not None):
        raise ValueError("the only node event that a node may send is its own state down, with no labels")
    # The topic puts a node's events in order. A wild `seq` or `at` would make other senders' look stale.
    return event.model_copy(update={"node": node, "seq": None, "at": None, "signed_with": None})
