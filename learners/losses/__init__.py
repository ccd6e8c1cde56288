"""Losses, targets and statistics, as pure functions of batched tensors. `habitus.losses` offers them.

They may import only torch.
"""
