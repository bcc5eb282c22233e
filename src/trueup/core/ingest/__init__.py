"""Turns events into rows."""
