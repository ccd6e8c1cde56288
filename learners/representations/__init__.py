"""The predictive representations.

Each may import `habitus.extend`, `losses`, `networks` and this folder.
"""
