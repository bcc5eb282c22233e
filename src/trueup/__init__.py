"""Keeps a cluster true to what its scheduler wants. `trueup.client` and `trueup.messages` are public."""

from trueup import compiled

compiled.prefer()
