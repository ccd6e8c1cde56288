"""Published experiments, run again: each has its configs, its measurement, its claims and a figure."""
