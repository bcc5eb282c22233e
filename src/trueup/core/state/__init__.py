"""The rows and their indexes, over an ordered key-value store."""
