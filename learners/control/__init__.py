"""The controls, which learn the task at hand.

Each may import `habitus.extend`, `losses`, `networks` and this folder.
"""
