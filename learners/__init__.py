"""The learner role, and the methods that it runs.

A method lies in `control`, `defaults`, `representations`, `retention` or `plasticity`, and reaches `engine` only
through `habitus.extend`. Nothing here imports a simulator.
"""
