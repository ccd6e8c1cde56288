"""A model of the dynamics whose weights are one vector, and planning with it by the cross-entropy method."""

from collections.abc import Mapping
from itertools import pairwise

import torch
from torch import Tensor

from habitus.core.actions import ActionSpec
from habitus.core.settings import Count, Settings
from habitus.networks.distributions import one_hot
from habitus.networks.normaliser import CLIP
from habitus.networks.policies import ActingPolicy, Decision
from habitus.networks.preprocessor import InputSpec, Preprocessor

_FIRST_DEVIATION = 0.7
_UNIFORM_SHARE = 0.1
"""Of each discrete choice, so that no round rules an action out for good."""


class PlanSettings(Settings):
    horizon: Count = 25
    """The number of actions in a plan."""
    candidates: Count = 400
    """The number of plans that are tried in each round."""
    elites: Count = 40
    """The number of the best of them, to which the next round's distribution is fitted."""
    rounds: Count = 5
    """The number of rounds before each action."""


class PlannerSpec(Settings):
    inputs: InputSpec
    action: ActionSpec
    hidden: tuple[int, ...]
    tasks: int
    discount: float
    plans: PlanSettings

    @property
    def shapes(self) -> list[tuple[int, int]]:
        """Of each layer's matrix, whose last row is its bias."""
        widths = self.inputs.numbers + self.action.width, *self.hidden, self.inputs.numbers + 2
        return [(inputs + 1, outputs) for inputs, outputs in pairwise(widths)]

    def layers(self, weights: Tensor) -> list[tuple[Tensor, Tensor]]:
        """The matrices and biases of [models, size] weights."""
        parts = weights.split([rows * columns for rows, columns in self.shapes], -1)
        matrices = [part.unflatten(-1, shape) for part, shape in zip(parts, self.shapes, strict=True)]
        return [(matrix[:, :-1], matrix[:, -1:]) for matrix in matrices]


def predict(layers: list[tuple[Tensor, Tensor]], states: Tensor, actions: Tensor) -> Tensor:
    """[models, rows, change of state | reward | whether the episode ends]."""
    hidden = torch.cat([states, actions], -1)
    for matrix, bias in layers[:-1]:
        hidden = torch.baddbmm(bias, hidden, matrix).relu()
    return torch.baddbmm(layers[-1][1], hidden, layers[-1][0])


class Planner(ActingPolicy):
    """Its state is the rest of its last plan, from which the next search starts."""

    spec_type = PlannerSpec
    spec: PlannerSpec
    weights: Tensor
    """By task, those of its model."""
    random: Tensor
    """Whether it explores by random actions, and makes no plan."""
    fixed_noise: Tensor

    def __init__(self, spec: PlannerSpec, preprocessor: Preprocessor | None = None) -> None:
        super().__init__(spec)
        self.preprocessor, plans = preprocessor or Preprocessor(spec.inputs), spec.plans
        self.register_buffer("weights", torch.zeros(spec.tasks, sum(rows * columns for rows, columns in spec.shapes)))
        self.register_buffer("random", torch.tensor(True))
        shape = plans.rounds, plans.horizon, 1, plans.candidates, spec.action.width
        self.register_buffer(
            "fixed_noise", torch.randn(shape, generator=torch.Generator().manual_seed(0)), persistent=False
        )

    def initial_state(self) -> Tensor:
        spec = self.spec
        return torch.full(
            (spec.plans.horizon * spec.action.width,), 1 / spec.action.choices if spec.action.choices else 0.0
        )

    def forward(
        self,
        observation: Mapping[str, Tensor],
        task: Tensor,
        state: Tensor,
        generator: torch.Generator | None = None,
    ) -> Decision:
        action, plans = self.spec.action, self.spec.plans
        if generator is not None and self.random:
            drawn = torch.rand(len(task), action.width, generator=generator)
            return Decision(drawn.argmax(-1) if action.choices else 2 * drawn - 1, {}, state)
        start = self.preprocessor(observation, task)[:, None, : self.spec.inputs.numbers]
        layers = self.spec.layers(self.weights.index_select(0, task.long()))
        mean = state.unflatten(-1, (plans.horizon, 1, action.width)).transpose(0, 1)
        deviation = torch.full_like(mean, _FIRST_DEVIATION)
        for noise in (
            self.fixed_noise if generator is None else torch.randn(self.fixed_noise.shape, generator=generator)
        ):
            tried = self._candidates(mean, deviation, noise)
            best = self.returns(layers, start, tried).topk(plans.elites).indices
            elites = tried.gather(2, best[None, ..., None].expand(plans.horizon, -1, -1, action.width))
            mean, deviation = elites.mean(2, keepdim=True), elites.std(2, correction=0, keepdim=True)
        rest = torch.cat(
            [mean[1:].transpose(0, 1).flatten(1), self.initial_state()[: action.width].expand_as(mean[0, :, 0])], -1
        )
        return Decision(mean[0, :, 0].argmax(-1) if action.choices else mean[0, :, 0], {}, rest)

    def returns(self, layers: list[tuple[Tensor, Tensor]], start: Tensor, plans: Tensor) -> Tensor:
        """What the models expect of [time, models, candidates, action] plans, as [models, candidates]."""
        states, steps = start.expand(-1, plans.shape[2], -1), []
        for actions in plans:
            steps.append(predict(layers, states, actions))
            states = (states + steps[-1][..., :-2]).clamp(-CLIP, CLIP)
        rewards, ends = torch.stack(steps)[..., -2:].unbind(-1)
        going = (self.spec.discount * (1 - ends[:-1].clamp(0, 1))).cumprod(0)
        return rewards[0] + (going * rewards[1:]).sum(0)

    def _candidates(self, mean: Tensor, deviation: Tensor, noise: Tensor) -> Tensor:
        if not (choices := self.spec.action.choices):
            return (mean + deviation * noise).clamp(-1, 1)
        gumbel = -(-(0.5 + 0.5 * (noise / 2**0.5).erf()).log()).log()
        return one_hot(((mean * (1 - _UNIFORM_SHARE) + _UNIFORM_SHARE / choices).log() + gumbel).argmax(-1), choices)
