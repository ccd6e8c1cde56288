"""Torch modules and acting policies. A policy or a critic is preprocessing, a torso, an optional core and a head.

Nothing here knows of learners, replay or simulators. It may import only `core`.
"""
