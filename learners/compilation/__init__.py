"""Makes a recorded update faster, as compiled code or as a CUDA graph.

It imports nothing else of `learners`.
"""
