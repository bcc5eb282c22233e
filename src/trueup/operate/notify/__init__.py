"""Tells people of chosen commands and findings."""
