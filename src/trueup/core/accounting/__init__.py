"""Keeps counters, slots and indexes true to the rows, so that no rule has to scan. It decides nothing."""
