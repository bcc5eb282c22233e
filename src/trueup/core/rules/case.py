"""All that the rules may know of one attempt."""

from typing import Literal

from trueup.core.engine.review import Review
from trueup.core.state.attempts import Attempt
from trueup.core.state.jobs import Group, Job, Slot
from trueup.core.state.nodes import Node
from trueup.messages.times import format_duration


class Case:
    __slots__ = ("attempt", "group", "job", "node", "predecessor", "review", "settings", "slot")

    def __init__(self, review: Review, job: Job, attempt: Attempt, node: Node | None) -> None:
        self.review = review
        self.settings = review.settings
        self.job = job
        self.attempt = attempt
        self.node = node
        self.slot: Slot | None = None
        self.group: Group | None = None
        self.predecessor: Attempt | None = None

    @property
    def over(self) -> bool:
        return self.attempt.found in ("ended", "lost")

    @property
    def how_it_ended(self) -> Literal["exited", "lost"]:
        return "exited" if self.attempt.found == "ended" else "lost"

    def age(self, since: int) -> str:
        return format_duration(self.review.log_time - since)

    def as_found(self) -> str:
        """The executor's side, as the start of a `why`."""
        attempt = self.attempt
        on_node = f" on {attempt.node}" if attempt.node else ""
        if attempt.found == "alive" and attempt.state is None:
            return f"seen by the witness{on_node}"
        if attempt.witnessed == "ghost":
            return f"not found by the witness{on_node}"
        if attempt.found == "alive":
            return f"{attempt.state}{on_node} for {self.age(attempt.alive_since)}"
        if attempt.found == "ended":
            return f"ended {attempt.outcome}{on_node}"
        if attempt.found == "unseen":
            return f"never reported{on_node}"
        if not attempt.missing and self.node is not None:
            return f"lost with {attempt.node}, which is {self.node.state}"
        return f"not found{on_node or ' on any node'}"

    def as_recorded(self) -> str:
        """The scheduler's side."""
        return f"the scheduler has it {self.attempt.want}" + (" and on hold" if self.attempt.hold else "")

    def disagreement(self) -> str:
        return f"{self.as_found()}, but {self.as_recorded()}"
