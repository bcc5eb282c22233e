"""A shard's local copy of its changelog."""
