"""Python's cycle collector, set for a process that folds events."""

import gc


def collect_seldom() -> None:
    """Folding makes many objects and next to no cycles, and every full collection walks all the rows in memory."""
    gc.freeze()
    gc.set_threshold(100_000, 10, 10)
