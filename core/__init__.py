"""What every role shares: specs, trajectories, the codec, the registry and errors.

It imports nothing else of habitus, and knows no method by name.
"""
