"""What the page's address asks for: a search, a node, a hold, and a place in each list."""

import heapq
from collections.abc import Callable, Collection, Mapping
from typing import Any, TypeVar

T = TypeVar("T")

PAGE_ROWS = 50
_LONGEST_QUERY = 2100
_MOST_DIGITS = 9


def words_of(job: str | None, task: str | None, *others: str | None) -> str:
    """What a search looks in."""
    return "\n".join(filter(None, (f"{job}/{task}" if job and task else job or task, *others))).lower()


class Asked:
    def __init__(self, address: Mapping[str, str]) -> None:
        self.query = address.get("q", "")[:_LONGEST_QUERY].strip()
        self.node, self.hold, self.scope = (address.get(name) or None for name in ("node", "hold", "scope"))
        self.probes = "probes" in address
        self._address, self._words = address, self.query.lower().split()

    def matches(self, text: str) -> bool:
        return all(map(text.__contains__, self._words))

    def page(
        self, name: str, items: Collection[T], rank: Callable[[T], Any], tell: Callable[[T], dict[str, Any]]
    ) -> dict[str, Any]:
        """One page of the list of that name. A list that has shrunk shows its last."""
        given = self._address.get(name, "")
        wanted = int(given) if given.isdecimal() and len(given) <= _MOST_DIGITS else 0
        start = min(wanted, max(0, len(items) - 1)) // PAGE_ROWS * PAGE_ROWS
        rows = heapq.nsmallest(start + PAGE_ROWS, items, key=rank)[start:]
        return {"total": len(items), "from": start, "size": PAGE_ROWS, "rows": [*map(tell, rows)]}
