"""A network of your own: a critic of residual blocks, as in BRO (Nauman et al., 2024).

Usage: habitus train residual_critic.yaml
"""

from torch import nn

from habitus.extend import Count, NetworkKind


class BroNet(NetworkKind):
    """Its width is the first of `hidden`."""

    blocks: Count = 2

    def build(self, inputs):
        width = self.widths[0]
        first = nn.Linear(inputs.width, width), nn.LayerNorm(width), nn.ReLU()
        return nn.Sequential(*first, *(Block(width) for _ in range(self.blocks)))


class Block(nn.Sequential):
    def __init__(self, width):
        super().__init__(
            nn.Linear(width, width), nn.LayerNorm(width), nn.ReLU(), nn.Linear(width, width), nn.LayerNorm(width)
        )

    def forward(self, hidden):
        return hidden + super().forward(hidden)
