"""Change detectors, which end the agent's phases when the run's own are hidden.

Each may import `habitus.extend`, `losses`, `networks` and this folder.
"""
