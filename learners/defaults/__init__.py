"""The default policies, which carry what old tasks had in common into the next.

Each may import `habitus.extend`, `losses`, `networks` and this folder.
"""
