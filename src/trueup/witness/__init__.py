"""A witness: it looks at what really runs on one node, and tells trueup."""
