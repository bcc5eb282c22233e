"""Python's cycle collector, set for a process that folds events."""

import gc


def collect_seldom() -> None:
    """Processing makes many objects and next to no cycles."""
    gc.freeze()
    # Any higher, and a cache's turnover piles up unnoticed until one collection takes a fifth of a second.
    gc.set_threshold(10_000, 10, 10)
