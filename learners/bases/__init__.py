"""The base classes that `habitus.extend` offers for families of methods.

They may import `engine`, `losses` and `networks`, and no method.
"""
