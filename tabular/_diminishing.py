"""Rewards that shrink each time that they are taken, and may grow back (Moskovitz et al., 2023)."""

from dataclasses import dataclass
from typing import Any, Literal, get_args

import gymnasium
import numpy as np
from numpy.typing import ArrayLike

from habitus.core.errors import InputError, suggest
from habitus.tabular._representations import check_decay, lambda_representation, successor_representation

Scheme = Literal["none", "elapsed", "trace", "total"]


@dataclass(frozen=True)
class Depletion:
    """The share of its first reward that a state pays at step t of an episode, after n visits.

    | `replenish` | The share |
    |---|---|
    | `none` | decay ^ n |
    | `elapsed` | decay ^ (n / (recovery · m)), where the last visit was m steps ago |
    | `trace` | 1 − (1 − decay) · Σ recovery ^ m, over the ages m of all visits |
    | `total` | decay ^ n · recovery ^ (n − t), which grows without bound while the state is left alone |

    `decay` is one number, or one for each state.
    """

    decay: ArrayLike = 0.5
    replenish: Scheme = "none"
    recovery: float = 0.9

    def __post_init__(self) -> None:
        if self.replenish not in get_args(Scheme):
            raise InputError(f"there is no scheme {self.replenish}. {suggest(self.replenish, get_args(Scheme))}")
        if not 0 < self.recovery <= 1:
            raise InputError(f"recovery is {self.recovery}, but should be above 0 and at most 1.")


def replenishing_representation(chain: ArrayLike, discount: float, depletion: Depletion) -> np.ndarray:
    """Entry [s, s'] counts discounted visits to s' from s, each at the share of its reward that it finds.

    With `trace` it is the Ω of Moskovitz et al. (2023), with `total` their P, and with `none` the λR.
    """
    decay, recovery = check_decay(depletion.decay, len(np.asarray(chain))), depletion.recovery
    if depletion.replenish == "elapsed":
        raise InputError("elapsed rewards depend on the time of the last visit, and have no such representation.")
    if depletion.replenish == "trace":
        # Each visit takes from every later one, by what is left of its trace.
        later = np.diag(successor_representation(chain, discount * recovery)) - 1
        table: np.ndarray = successor_representation(chain, discount) * (1 - (1 - decay) * later)
        return table
    if depletion.replenish == "none":
        return lambda_representation(chain, discount, decay)
    if discount >= recovery:
        raise InputError("total rewards grow faster than they are discounted. The discount must be below recovery.")
    # Every step multiplies the share by 1 / recovery, and a visit by decay × recovery as well.
    return lambda_representation(chain, discount / recovery, decay * recovery)


class Supply:
    """What is left in each state of several episodes, which begin together."""

    def __init__(self, depletion: Depletion, episodes: int, states: int) -> None:
        self._depletion, self._decay = depletion, check_decay(depletion.decay, states)
        self._visits, self._last, self._trace = np.zeros((3, episodes, states))
        self._episode, self._time = np.arange(episodes), 0
        self.shares = np.ones((episodes, states))
        """What each state would pay at the next step, as a share of its first reward."""

    def take(self, states: np.ndarray, rewards: np.ndarray) -> np.ndarray:
        """What is left of the rewards for arriving in these states. Those below 0 do not shrink."""
        at, recovery = (self._episode, states), self._depletion.recovery
        paid = np.where(rewards > 0, rewards * self.shares[at], rewards)
        self._visits[at] += 1
        self._last[at], self._time = self._time, self._time + 1
        match self._depletion.replenish:
            case "none":
                self.shares = self._decay**self._visits
            case "elapsed":
                self.shares = self._decay ** (self._visits / (recovery * (self._time - self._last)))
            case "trace":
                self._trace[at] += 1
                self._trace *= recovery
                self.shares = 1 - (1 - self._decay) * self._trace
            case "total":
                self.shares = self._decay**self._visits * recovery ** (self._visits - self._time)
        return paid


class Diminishing(gymnasium.Wrapper, gymnasium.utils.RecordConstructorArgs):
    """Makes the rewards of an environment diminish, as `Depletion` says. Rewards below 0 stay as they are.

    The state is the observation that comes with the reward, which must be `Discrete`, or else its `part` of that
    name. `info["shares"]` holds what each state would pay at the next step, as a share of its first reward.
    """

    def __init__(
        self,
        env: gymnasium.Env,
        decay: ArrayLike = 0.5,
        replenish: Scheme = "none",
        recovery: float = 0.9,
        part: str | None = None,
    ) -> None:
        gymnasium.utils.RecordConstructorArgs.__init__(
            self, decay=decay, replenish=replenish, recovery=recovery, part=part
        )
        super().__init__(env)
        whole = env.observation_space
        space = whole.get(part) if part and isinstance(whole, gymnasium.spaces.Dict) else whole
        if not isinstance(space, gymnasium.spaces.Discrete):
            raise InputError("Diminishing counts visits to states, so the observation or its `part` must be Discrete.")
        self._space, self._part = space, None if space is whole else part
        self._depletion = Depletion(decay, replenish, recovery)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        self._supply = Supply(self._depletion, 1, int(self._space.n))
        return observation, {**info, "shares": self._supply.shares[0]}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        state = (observation[self._part] if self._part else observation) - self._space.start
        paid = self._supply.take(np.array([state]), np.array([reward])).item()
        return observation, paid, terminated, truncated, {**info, "shares": self._supply.shares[0]}
