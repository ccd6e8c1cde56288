"""The methods that keep the control's networks able to learn. A config lists them under `addons`.

Each may import `habitus.extend`, `losses`, `networks` and this folder.
"""
