"""The base classes that `habitus.extend` offers for families of methods.

They may import `losses`, `networks`, and those names of the other folders that `habitus.extend` offers too.
"""
