"""One update of one part, with the terms that the other parts add to it."""

import itertools
from collections.abc import Callable, Mapping, Set
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from habitus.core.errors import RunError
from habitus.learners.engine.batches import Batch
from habitus.learners.engine.parts import Needs, Part, Step
from habitus.learners.engine.reward_units import RewardUnits
from habitus.learners.engine.trained_networks import TrainedNetwork
from habitus.networks.distributions import Distribution

_TERMS = ("mix", "policy_loss", "reward_term", "network_loss", "transform_gradients")


@dataclass(frozen=True)
class Given:
    """What one update reads, beside its part's own batches. All but `progress` are by role."""

    progress: Tensor
    needs: Mapping[str, Needs]
    noise: Mapping[str, Mapping[str, Tensor]]
    lent: Mapping[str, Mapping[str, Batch]]
    """The other parts' batches that are for this update."""
    errors: Tensor | None = None


class Updates:
    def __init__(
        self,
        parts: Mapping[str, Part],
        units: RewardUnits,
        networks: Callable[[], list[TrainedNetwork]],
        foreign: Set[str],
    ) -> None:
        """`foreign` are the roles whose kinds are from outside the package."""
        self._parts, self._units, self._networks, self._foreign = parts, units, networks, foreign
        self._asked: set[str] = set()

    def repeatable(self, role: str) -> bool:
        """Whether that part has promised it, and so has every part that could add a term."""
        involved = [name for name in self._parts if name == role or any(self._gives(name, term) for term in _TERMS)]
        return all(map(self._promised, involved))

    def run(self, role: str, batches: Mapping[str, Batch], given: Given) -> dict[str, Tensor]:
        """Returns what it logs."""
        logs: dict[str, Tensor] = {}
        replaced = any(self._parts[other].replaces_entropy(needs.mode) for other, needs in given.needs.items())

        def step(role: str, batches: Mapping[str, Batch] | None = None) -> Step:
            def log(name: str, value: Tensor | float) -> None:
                logs[f"{role}/{name}"] = value if isinstance(value, Tensor) else given.progress.new_full((), value)

            batches = given.lent.get(role, {}) if batches is None else batches
            noise, mode = given.noise[role], given.needs[role].mode
            return Step(given.progress, batches, noise, mode, policy_terms, reward, log, replaced, given.errors)

        def policy_terms(batch: Batch, policy: Distribution) -> list[Tensor]:
            self._asked.add("policy_terms")
            terms = ((other, self._parts[other].policy_loss(step(other), batch, policy)) for other in given.needs)
            return [_loss_term(term, f"policy_loss of {other}") for other, term in terms if term is not None]

        @torch.no_grad()
        def reward(batch: Batch) -> Tensor:
            self._asked.add("reward")
            steps, total = batch.steps or batch, batch["reward"]
            for other in given.needs:
                if (term := self._parts[other].reward_term(step(other, {}), steps)) is not None:
                    _check_reward_term(term, steps["reward"], other)
                    total = total + (term if steps is batch else (term * steps["weight"]).view(len(total), -1).sum(1))
            return total / self._units.of(batch.task)

        def network_terms(networks: list[TrainedNetwork]) -> list[Tensor]:
            terms = (
                (other, self._parts[other].network_loss(step(other), n)) for other in given.needs for n in networks
            )
            return [_loss_term(term, f"network_loss of {other}") for other, term in terms if term is not None]

        def transform(networks: list[TrainedNetwork], gradients: dict[Tensor, Tensor]) -> dict[Tensor, Tensor]:
            for other, network in itertools.product(given.needs, networks):
                its = {weight: gradients[weight] for weight in network.parameters if weight in gradients}
                gradients |= self._parts[other].transform_gradients(step(other), network, its) or {}
            return gradients

        for other in given.lent:
            batches = {name: self._parts[other].mix(step(other), batch) for name, batch in batches.items()}
        regularised, transformed = (
            role == "control" and any(self._gives(other, hook) for other in given.needs)
            for hook in ("network_loss", "transform_gradients")
        )
        networks = self._networks() if regularised or transformed else []
        for network in networks:
            trained_together = [other for other in networks if other.optimiser is network.optimiser]
            network.optimiser.extra_terms = partial(network_terms, trained_together)
            network.optimiser.transform = partial(transform, trained_together) if transformed else None
        try:
            self._parts[role].update(step(role, batches))
        finally:
            for network in networks:
                network.optimiser.extra_terms, network.optimiser.transform = list, None
        return logs

    def check_heard(self, learns_rewards: bool) -> None:
        """Refuses a control that has made many updates, and in none has asked for what another part would add."""
        for role, part in ((role, part) for role, part in self._parts.items() if role != "control"):
            waiting = {"policy_terms": self._gives(role, "policy_loss"), "reward": part.adds_rewards and learns_rewards}
            for call in (call for call, has_term in waiting.items() if has_term and call not in self._asked):
                raise RunError(
                    f"{role} adds a term to the control's update, and that never calls step.{call}, so {role} has no "
                    "effect. Call it in the control's update."
                )

    def _gives(self, role: str, term: str) -> bool:
        return getattr(type(self._parts[role]), term) is not getattr(Part, term)

    def _promised(self, role: str) -> bool:
        part = self._parts[role]
        promiser = next(owner for owner in (part, *type(part).__mro__) if "repeatable" in vars(owner))
        return part.repeatable and not (role in self._foreign and promiser.__module__.startswith("habitus."))


def _loss_term(term: Tensor, source: str) -> Tensor:
    if not isinstance(term, Tensor) and term != 0:
        raise RunError(f"the {source} is a {type(term).__name__}, which has no gradient. Return a tensor, or None.")
    if isinstance(term, Tensor) and term.numel() != 1:
        raise RunError(f"the {source} has the shape {tuple(term.shape)}, and should be one number. Take its mean.")
    return term


def _check_reward_term(term: Tensor, reward: Tensor, role: str) -> None:
    if isinstance(term, Tensor) and term.numel() != 1 and term.shape != reward.shape:
        raise RunError(
            f"the reward_term of {role} has the shape {tuple(term.shape)}, and the rewards have {tuple(reward.shape)}."
        )
