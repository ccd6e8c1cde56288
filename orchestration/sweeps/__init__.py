"""The runs of a comparison: their configs, the queue, and where each is placed.

It may import all the rest of `orchestration`.
"""
