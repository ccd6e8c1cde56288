"""Runs the parts of a run's kinds: fetches their batches, makes their updates, and saves their state.

It knows no method by name. Of `learners`, it may import only `compilation` and `losses`.
"""
