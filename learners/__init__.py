"""The update step, and the kinds that take part in it."""
