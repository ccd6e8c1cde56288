"""The methods that keep a policy from forgetting earlier tasks.

Each may import `habitus.extend`, `losses`, `networks` and this folder.
"""
