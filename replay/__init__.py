"""Replay tables, the ways to sample them, and the shard that serves them."""
