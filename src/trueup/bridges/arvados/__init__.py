"""Arvados."""
