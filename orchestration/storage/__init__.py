"""The run directory: its files and checkpoints, and what a config means for a run that is stored there.

It may import `config` and `runtime`.
"""
