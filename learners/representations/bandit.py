"""Chooses λ by whether returns are rising (Moskovitz et al., *Tactical Optimism and Pessimism*, 2021)."""

from dataclasses import dataclass, field

import numpy as np

ARMS = (0.0, 0.5, 1.0)
_WINDOW, _MEMORY, _RATE = 5, 0.9, 0.1


@dataclass
class Bandit:
    weights: list[float] = field(default_factory=lambda: [0.0] * len(ARMS))
    arm: int = len(ARMS) - 1
    last_return: float = 0.0
    rises: list[float] = field(default_factory=list)
    rounds: int = 0

    def learn(self, earned: float, seed: int) -> None:
        """Credits the arm with the rise in the return, and draws the next."""
        self.rises = [*self.rises, earned - self.last_return][-_WINDOW:]
        gain = (self.rises[-1] - np.mean(self.rises)) / (float(np.std(self.rises)) or 1)
        weight = _MEMORY * self.weights[self.arm]
        self.weights[self.arm] = float(weight + _RATE * gain / max(np.exp(weight), 1e-4))
        self.last_return, self.rounds = earned, self.rounds + 1
        self.arm = int(np.argmax(self.weights + np.random.default_rng([seed, self.rounds]).gumbel(size=len(ARMS))))
