"""Runs any bridge: over files, as one check, or live. Not public."""
