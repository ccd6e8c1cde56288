"""Prognosticator (Chandak et al., 2020): climbs a forecast of the returns to come, from all the episodes so far."""

import math
from typing import Annotated, Literal

import torch
from pydantic import Field
from torch import Tensor

from habitus.extend import (
    Batch,
    Capability,
    Context,
    Control,
    ControlKind,
    Count,
    EpisodicKind,
    InputError,
    Moment,
    Needs,
    NonNegative,
    Pacing,
    PhaseSpec,
    RunSpec,
    Step,
)
from habitus.networks.heads import distribution_over
from habitus.networks.policies import DISTRIBUTION

Estimator = Literal["ols", "wls", "newest", "all"]
_RIDGE = 1e-9


class PrognosticatorConfig(EpisodicKind):
    """For a task that drifts smoothly: a policy gradient on a forecast of the next episodes' returns."""

    estimator: Estimator = "wls"
    """What it climbs. ols: Pro-OLS, a least-squares forecast from each episode's per-decision importance-sampled
    return. wls: Pro-WLS, a forecast from the plain returns, weighted by their importance ratios. newest: with no
    forecast, the mean of the last round's estimates (ONPG). all: that of all the episodes' (FTRL-PG)."""
    every: Count = 1000
    """The number of steps in a round. After each, the policy is improved for the episodes of the next."""
    gradient_steps: Count = 20
    """The number of the optimiser's steps after each round."""
    features: Annotated[Count, Field(le=64)] = 3
    """The number of cosines of time, with the constant, from which returns are forecast."""
    clip: Annotated[float, Field(ge=1)] = 10.0
    """The most that a product of importance ratios counts for."""
    entropy_weight: NonNegative = 0.05
    """The weight of the policy's mean entropy in the last round."""
    memory: Count = 20_000
    """The most steps, of the newest episodes, that a forecast is made from."""
    batch_size: Count = 1
    """The most episodes that are played side by side."""
    hidden: tuple[Count, ...] = (32,)
    """The widths of the hidden layers of the policy, unless its network gives its own. With none, it is linear."""

    @property
    def sample_length(self) -> int:
        return self.every

    def provides(self) -> set[Capability]:
        policy = {Capability.ACTOR, Capability.POLICY_NETWORK, Capability.POLICY_DISTRIBUTION}
        return super().provides() | policy | {Capability.COMPOUND_ACTIONS}

    def check(self, run: RunSpec, control: ControlKind) -> None:
        super().check(run, control)
        if self.reset == "auto":
            raise InputError("its forecast is of one policy's episodes, so reset must be true or false.")

    def inert(self, run: RunSpec, control: ControlKind) -> dict[str, bool]:
        return super().inert(run, control) | {"features": self.estimator in ("newest", "all")}

    def pacing(self, run: RunSpec, phase: PhaseSpec) -> Pacing:
        return Pacing(updates_per_step=1 / self.every, max_lag=0, round_steps=self.every)

    def remembered_steps(self, run: RunSpec) -> int:
        return self.memory

    def build(self, context: Context) -> "Prognosticator":
        return Prognosticator(self, context)


def cosines(episodes: int, ahead: int, features: int) -> tuple[Tensor, Tensor]:
    """The features of each episode so far, and their mean over so many `ahead`."""
    times = torch.arange(episodes + ahead, dtype=torch.float64) / (episodes + ahead + episodes // 20)
    rows = torch.cos(math.pi * times[:, None] * torch.arange(features))
    return rows[:episodes], rows[episodes:].mean(0)


def forecast(past: Tensor, future: Tensor, returns: Tensor, weights: Tensor) -> Tensor:
    """The weighted least-squares fit of `returns` to the features `past`, at the features `future`."""
    weighted = past.T * weights
    gram = weighted @ past
    ridge = (_RIDGE * gram.trace().detach() + 1e-300) * torch.eye(len(gram), device=gram.device, dtype=gram.dtype)
    value: Tensor = future @ torch.linalg.solve_ex(gram + ridge, weighted @ returns).result
    return value


def estimate(config: PrognosticatorConfig, log_ratios: Tensor, rewards: Tensor, ages: Tensor, ahead: int) -> Tensor:
    """Of the return in the episodes `ahead`. Each tensor has a value for each step, and the rewards are discounted."""
    episode, totals = (ages == 0).cumsum(0) - 1, log_ratios.double().cumsum(0)
    log_products = totals - (totals - log_ratios)[ages == 0][episode]
    # A ratio that is clipped keeps the gradient of its logarithm, or an episode that has become likelier would be lost.
    ratios = (log_products - (log_products.detach() - math.log(config.clip)).clamp(min=0)).exp()
    count = int(episode[-1]) + 1

    def by_episode(values: Tensor) -> Tensor:
        return totals.new_zeros(count).index_add(0, episode, values.double())

    if config.estimator in ("newest", "all"):
        return by_episode(ratios * rewards)[-ahead if config.estimator == "newest" else 0 :].mean()
    # With as many features as episodes, the fit would go through all their noise.
    past, future = (
        its.to(ages.device) for its in cosines(count, ahead, config.features if count > config.features else 1)
    )
    if config.estimator == "ols":
        return forecast(past, future, by_episode(ratios * rewards), torch.ones_like(past[:, 0]))
    return forecast(past, future, by_episode(rewards), ratios[ages.roll(-1) == 0])


class Prognosticator(Control):
    def __init__(self, config: PrognosticatorConfig, context: Context) -> None:
        super().__init__()
        self._config, self._run, self._units = config, context.run, context.reward_units.of
        self.policy = context.new_policy()
        self.optimiser = context.new_optimiser((self.policy.parameters(), config.learning_rate))

    def needs(self, moment: Moment) -> Needs:
        return self._config.episodes(self._run, moment)

    def update(self, step: Step) -> None:
        config, run, batch = self._config, self._run, step.batches["episodes"]
        ages, actions = batch["age"], batch["action"]
        rewards = step.reward(batch) * config.action_discount(run) ** ages
        acted = distribution_over(run.action, batch[DISTRIBUTION]).log_prob(actions)
        recent = max(1, config.every // run.action_repeat)
        ahead = max(1, round(recent * float((ages == 0).float().mean())))
        newest = Batch({name: column[-recent:] for name, column in batch.columns.items()})
        for _ in range(config.gradient_steps):
            policy = self.policy.distribution(batch.inputs)
            value = estimate(config, policy.log_prob(actions) - acted, rewards, ages, ahead).float()
            lately = distribution_over(run.action, policy.parameters[-recent:])
            entropy = lately.entropy().mean()
            self.optimiser.minimise(sum(step.policy_terms(newest, lately), -value - config.entropy_weight * entropy))
        step.log("forecast", value.detach() * self._units(newest.task).mean())
        step.log("entropy", entropy.detach())
